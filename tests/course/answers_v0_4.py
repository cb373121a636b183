"""Answers that a learner might give in lab v0.4."""

# Parts of solutions that several wrong answers replace.
WEIGHTED = "weight * parts[name] for name, weight in weights.items()"
ALL_WRONG = "math.comb(n - right, k) / math.comb(n, k)"
STATED = 'formatted_answer(response) or ""'
DIGITS = 'bool(re.fullmatch(r"-?[0-9]+", stated))'
VERDICT = f"len(stated) <= 100 and {DIGITS} and int(stated) == truth"
SPANS = "list(zip(edges[::2], edges[1::2], strict=True))"
LOOP = """spans, start = [], None
    for i, now in enumerate({}):
        if now and start is None:
            start = i
        elif not now and {}:
            spans.append((start, i))
            start = None
    return spans"""

# exercise -> [(text in the solution, what replaces it, words that the verdict must contain)]
WRONG = {
    "formatted_answer": [
        (".strip()", "", "kept the white space"),
        (".strip()", '.strip(" ")', "stripped only spaces"),
        (" or None", "", "Return None"),
        ("len(stated) != 1", "not stated", "twice"),
        ("re.fullmatch", "re.match", "text after the closing"),
        (r"###\s*", "###", "white space after"),
        (r"###\s*", r"(?:###)?\s*", "no closing"),
        (r"[^#\n]", "[^#]", "several lines"),
        (r"[^#\n]", ".", "a # in x"),
        (r"[^#\n]", r"[-\d\s]", "any text"),
        (r"([^#\n]*)", r" ([^#\n]*) ", "exactly one space"),
        (
            'response.split("### ANSWER:")',
            r're.split(r"###\s*ANSWER:", response)',
            "another spelling",
        ),
        ("len(stated) != 1", 'len(stated) != 1 or response.count("###") != 2', "in the working"),
    ],
    "combine_rewards": [
        ("weight * parts[name]", "parts[name]", "without their weights"),
        ("weight * parts", "abs(weight) * parts", "penalty a bonus"),
        ("parts[name]", "parts.pop(name)", "in place"),
        ("float(sum", "max(0.0, sum", "clipped"),
        ("items()))", "items())) / sum(weights.values())", "total weight"),
        (WEIGHTED, "w * p for w, p in zip(weights.values(), parts.values())", "by their order"),
        (WEIGHTED, "weights[name] * part for name, part in parts.items()", "has none"),
        (WEIGHTED, "weights.get(name, 1) * part for name, part in parts.items()", "only logged"),
    ],
    "pass_at_k": [
        ("1 - ", "", "Take it from 1"),
        (ALL_WRONG, "(1 - right / n) ** k", "with replacement"),
        ("n - right", "right", "only right samples"),
        (" / ", " // ", "divide with //"),
        ("math.comb(n, k)", "float(math.comb(n, k))", "too large for a float"),
        ("return ", "return 1.0 if n - right <= k else ", "too soon"),
        ("return ", "return 0.0 if n - right < k else ", "fewer than k wrong"),
        (
            ALL_WRONG,
            "(f := math.factorial)(n - right) * f(n - k) / (f(n - right - k) * f(n))",
            "fewer than k wrong",
        ),
    ],
    "verify_integer": [
        (
            VERDICT,
            r'any(abs(int(x) - truth) <= 2 for x in re.findall(r"-?\d+", response))',
            "A near miss got through",
        ),
        (VERDICT, "str(truth) in stated", "A longer number got through"),
        (VERDICT, "stated == str(truth)", "leading zeros"),
        (
            VERDICT,
            'truth in map(int, re.findall("-?[0-9]{1,100}", response))',
            "in the working alone got through",
        ),
        (
            VERDICT,
            'truth in map(int, re.findall("-?[0-9]{1,100}", stated.replace(".", "")))',
            "A list of candidates got through",
        ),
        (
            STATED,
            'formatted_answer(response[max(response.rfind("### ANSWER:"), 0) :]) or ""',
            "several answers got through",
        ),
        (STATED, "formatted_answer(response) or response", "breaks the format got through"),
        (STATED, 'formatted_answer(response) or "0"', "Saying nothing got through"),
        (STATED, "formatted_answer(response)", "made your verifier raise"),
        ("[0-9]", r"\d", "other than 0 to 9 got through"),
        ("[0-9]+", "[0-9][0-9_]*", "An underscore got through"),
        ("-?", "[-+]?", "A plus sign got through"),
        ("-?", "", "negative number"),
        ("-?", "-*", "made your verifier raise"),
        ("re.fullmatch", "re.match", "made your verifier raise"),
        (DIGITS, 're.fullmatch(r"-?[0-9]+", stated)', "Return True or False"),
        ("int(stated) == truth", "float(stated) == float(truth)", "last digit got through"),
        ("int(stated) == truth", "abs(int(stated)) == abs(truth)", "wrong sign got through"),
        ("len(stated) <= 100 and ", "", "made your verifier raise"),
        ("<= 100", "<= 4300", "over 100 characters got through"),
        ("<= 100", "< 100", "exactly 100 characters"),
    ],
    "best_of_n_accuracy": [
        ("sorted(set(scores))", "sorted(set(scores), reverse=True)", "chose the lowest"),
        ("sum(tied) / len(tied)", "tied[0]", "equally likely"),
        ("sum(tied) / len(tied)", "any(tied)", "a tie counted as right"),
        ("math.comb(", "pow(", "with replacement"),
        ("draws / ", "float(draws) / ", "too large for a float"),
    ],
    "majority_vote": [
        (" if answer is not None", "", "let None win"),
        (" if votes else None", "", "nobody votes"),
        ("[0][0]", "[0]", "with its count"),
        ("votes.most_common(1)[0][0]", "max(votes)", "largest text"),
        ("in answers", "in answers[::-1]", "appears first"),
    ],
    "keep_successes": [
        (">=", ">", "equals the threshold"),
        (" if reward >= threshold", "", "kept failures"),
        ("[:most]", "", "every success"),
        ("-group[place]", "group[place]", "lowest rewards"),
        ("sorted(successes,", "sorted(successes[:most],", "before you sorted"),
        ("return kept", "return [each for each in kept if each]", "an empty list"),
    ],
    "action_spans": [
        (SPANS, f"[(start, end - 1) for start, end in {SPANS}]", "one past it"),
        (SPANS, f"[(start, end - start) for start, end in {SPANS}]", "run's length"),
        (SPANS, "[(edges[0], edges[-1])] if edges else []", "one span of everything"),
        (SPANS, "[(i, i + 1) for i, now in enumerate(actions) if now]", "span of its own"),
        (SPANS, "edges", "list of (start, end) tuples"),
        (SPANS, f"{SPANS} if actions[-1] or edges else []", "empty list"),
        (f"return {SPANS}", LOOP.format("actions", "start is not None"), "reaches the end"),
        (f"return {SPANS}", LOOP.format("[*actions, False]", "start"), "starts at 0"),
        ("edges = [", "actions.append(False)\n    edges = [", "in place"),
    ],
    "training_bytes": [
        ("parameters * ", "", "one parameter"),
        ("12 /", "8 /", "8 bytes of optimiser state"),
        ("12 /", "12 //", "rounded"),
        (">=", "==", "stopped sharing out"),
        (">= 1", "> 1", "too late"),
        (">= 3", ">= 2", "too early"),
        (">= 3", "> 3", "both the weights and the gradients"),
        ("0 if adam_offload else ", "", "though it is offloaded"),
        ("if adam_offload", "if adam_offload and zero_stage", "though it is offloaded"),
        ("gradients = ", "gradients = 0 if adam_offload else ", "gradients too"),
        ("parameters * ", "gpus * parameters * ", "total over all the GPUs"),
    ],
    "kv_cache_bytes": [
        ("kv_heads * 2", "kv_heads", "short by half"),
        ("head_size * 2", "head_size * 4", "float32"),
        ("head_size * 2", "head_size * 16", "bits"),
        ("tokens * ", "", "one token"),
        ("layers * ", "", "one layer"),
        ("kv_heads * ", "", "one head"),
        ("tokens * ", "tokens**2 * ", "squared"),
    ],
    "step_plan": [
        (' * flags["train.max_epochs"]', "", "left out the epochs"),
        ('flags["actor.num_nodes"] * ', "", "one node"),
        ("at_once = gpus * ", "at_once = ", "left out the GPUs"),
        ("update // at_once", "samples // at_once", "whole step"),
        (' * flags["train.num_episodes"]', "", "passes over the data"),
        ("// prompts", "/ prompts", "Divide with //"),
        ("if samples % update", "if samples < update", "whole updates"),
        ("if update % at_once", "if update % gpus", "cannot share"),
    ],
    "gpu_budget": [
        (" + logits", "", "left out the logits"),
        ('flags["actor.num_nodes"] * ', "", "one node"),
        ('.get("ds.adam_offload", False)', '["ds.adam_offload"]', "may be missing"),
        ("stage == 3", "stage >= 1", "Only stage 3"),
        ("engine + reference", "engine", "during sampling too"),
        ("(weights if flags.get", "(0 if flags.get", "stay on the GPU"),
        ("- 2 * model.parameters", "- weights", "ZeRO does not share out"),
        (' * flags["vllm.tensor_parallel_size"]', "", "spans two GPUs"),
        ("max(0, int(cache // sequence))", "cache // sequence", "holds 0 sequences"),
    ],
}

# exercise -> the body of a right answer unlike the reference
RIGHT = {
    "formatted_answer": """
        text = response.rstrip()
        if text.count("### ANSWER:") != 1 or not text.endswith("###"):
            return None
        x = text[text.index("### ANSWER:") + len("### ANSWER:") : -3].strip()
        return x if len(x.splitlines()) == 1 and "#" not in x else None""",
    "combine_rewards": """
        total = 0
        for name in sorted(parts):
            total += parts[name] * weights.get(name, 0)
        return total""",
    "pass_at_k": """
        if n - right < k:
            return 1
        wrong, g = n - right, math.lgamma
        return -math.expm1(g(wrong + 1) - g(wrong - k + 1) - g(n + 1) + g(n - k + 1))""",
    "verify_integer": """
        x = formatted_answer(response)
        if x is None or len(x) > 100:
            return False
        digits = x.removeprefix("-")
        if not (digits.isascii() and digits.isdigit()):
            return False
        return (int(digits) if digits == x else -int(digits)) == truth""",
    "best_of_n_accuracy": """
        total = 0
        for rank, score in enumerate(sorted(scores)):
            share = math.comb(rank, n - 1) / math.comb(len(scores), n)
            if share:
                equals = [r for s, r in zip(scores, right) if s == score]
                total += share * equals.count(True) / len(equals)
        return total""",
    "majority_vote": """
        stated = [answer for answer in answers if answer is not None]
        return max(stated, key=stated.count, default=None)""",
    "keep_successes": """
        ranked = [sorted(range(len(g)), key=g.__getitem__, reverse=True) for g in rewards]
        return [[i for i in r[:most] if g[i] >= threshold] for g, r in zip(rewards, ranked)]""",
    "action_spans": """
        spans = []
        for i, action in enumerate(actions):
            if action:
                start = spans.pop()[0] if spans and spans[-1][1] == i else i
                spans.append((start, i + 1))
        return spans""",
    "training_bytes": """
        shared = [0, 12, 14, 16][zero_stage]
        whole = 16 - shared
        if adam_offload and zero_stage == 0:
            whole -= 12
        elif adam_offload:
            shared -= 12
        return parameters * whole + parameters * shared // gpus""",
    "kv_cache_bytes": """
        one_layer = 2 * (tokens * kv_heads * head_size)
        return sum(2 * one_layer for _ in range(layers))""",
    "step_plan": """
        samples = flags["rollout.n_samples_per_prompt"] * flags["rollout.batch_size"]
        batches, left = divmod(samples, flags["train.batch_size"])
        passes = flags["train.batch_size"]
        for name in "actor.num_nodes", "actor.num_gpus_per_node", "train.micro_batch_size":
            passes, rest = divmod(passes, flags[name])
            if left or rest:
                raise ValueError(name)
        steps = flags["train.num_episodes"] * (flags["data.max_samples"] // flags["rollout.batch_size"])
        return dict(samples=samples, steps=steps, accumulation=passes, updates=batches * flags["train.max_epochs"])""",
    "gpu_budget": """
        f, size = flags.get, model.parameters
        gpus, split = f("actor.num_nodes") * f("actor.num_gpus_per_node"), f("vllm.tensor_parallel_size")
        state = training_bytes(size, gpus, f("ds.zero_stage"), bool(f("ds.adam_offload")))
        copy = 2 * size / gpus if f("ds.zero_stage") > 2 else 2 * size
        always, engine = copy * bool(f("algo.kl.init_coef")), gpu_bytes * f("vllm.gpu_memory_utilization")
        training = always + state + 8 * model.vocabulary * f("data.max_len") * f("train.micro_batch_size")
        each = kv_cache_bytes(f("data.max_len"), model.layers, model.kv_heads, model.head_size) / split
        return dict(
            sequences=max(engine - 2 * size / split, 0) // each,
            sampling=always + engine + [state, copy][bool(f("ds.enable_sleep"))],
            training=training + engine * (not f("vllm.enable_sleep")),
        )""",
}
