"""Answers that a learner might give in lab v0.6."""

# Parts of solutions that several wrong answers replace.
W = "(trainer - sampler).exp()"
CLAMP = ".clamp(low, high)"
POPPED = "torch.where((low <= weights) & (weights <= high), weights, 0.0)"
COUNT = "mask.sum(dim=1)"
TYPICAL = "sequence_log_ratios(trainer, sampler, mask).exp()"
MASKED = f"torch.where(mask & kept[:, None], {W}, 0.0)"
LINE = "(limit - buffer - n_tokens) / buffer"
SIGNAL = "len({episode.reward for episode in group}) > 1"
REWARDS = "[episode.reward for episode in group]"
POOLS = "[[] for _ in tasks]"
BALANCED = "min(successes, len(pool) - successes) >= keep // 2"
SHARE = "max(keep // 2, keep - len(failures))"
CHOSEN = "successes + failures[: keep - len(successes)]"
A = 'with_setting("rollout.max_new_tokens", 56)'
B = 'with_setting("rollout.temperature", 1.0)'
C = 'with_function("verify_integer", verify_integer)'
D = 'with_function("play_together", play_together)'
E = 'with_function("action_masks", action_masks)'

# exercise -> [(text in the solution, what replaces it, words that the verdict must contain)]
WRONG = {
    "tis_weights": [
        ("trainer - sampler", "sampler - trainer", "upside down"),
        (W, "(trainer / sampler)", "divided the log-probabilities"),
        (W, "(trainer.exp() / sampler.exp())", "round to 0"),
        (W, "trainer.sub_(sampler).exp()", "in place"),
        (".exp()", "", "left out the exponential"),
        (f".exp(){CLAMP}", f"{CLAMP}.exp()", "clamped the log-ratio"),
        (CLAMP, ".clamp(max=high)", "only from above"),
        (CLAMP, ".clamp(min=low)", "only from below"),
        (CLAMP, ".clamp(1 - low, 1 + high)", "as PPO would"),
    ],
    "icepop_weights": [
        ("trainer - sampler", "sampler - trainer", "upside down"),
        ("low <= weights", "low < weights", "exactly on a bound"),
        ("weights <= high", "weights < high", "exactly on a bound"),
        ("(low <= weights) & ", "", "only the upper bound"),
        (" & (weights <= high)", "", "only the lower bound"),
        (" & ", " | ", "both bounds"),
        (POPPED, "weights * ((low <= weights) & (weights <= high))", "gives NaN"),
        (POPPED, f"weights{CLAMP}", "as TIS does"),
        ("weights, 0.0", "1.0, 0.0", "returned the mask"),
        ("0.0", "1.0", "still train"),
    ],
    "sequence_log_ratios": [
        ("log_probs - old_log_probs", "old_log_probs - log_probs", "upside down"),
        ("(log_probs - ", "(log_probs.detach() - ", "no gradient"),
        (
            "(log_probs - old_log_probs)",
            "(log_probs - old_log_probs).exp().log()",
            "padding became",
        ),
        (COUNT, "mask.shape[1]", "counted padding"),
        (COUNT, "mask.sum()", "all the rows"),
        (COUNT, "((log_probs != old_log_probs) & mask).sum(dim=1)", "may be 0"),
        (f" / {COUNT}", "", "You summed over"),
        (" * mask", "", "Mask the sum"),
        (
            f") * mask).sum(dim=1) / {COUNT}",
            f").exp() * mask).sum(dim=1).div({COUNT}).log()",
            "arithmetic mean",
        ),
    ],
    "sequence_masked_weights": [
        ("trainer - sampler", "sampler - trainer", "upside down"),
        (TYPICAL, f"torch.where(mask, {W}, 0.0).sum(dim=1) / {COUNT}", "arithmetic mean"),
        (TYPICAL, "((trainer - sampler) * mask).mean(dim=1).exp()", "counted padding"),
        (TYPICAL, "(trainer - sampler).mean(dim=1).exp()", "into the mean"),
        (TYPICAL, "((trainer - sampler) * mask).sum(dim=1).exp()", "the product of w"),
        (TYPICAL, f"torch.where(mask, {W}, 1.0).prod(dim=1) ** (1 / {COUNT})", "overflowed"),
        ("mask).exp()", "mask)", "exp(mean)"),
        ("low <= typical", "low < typical", "exactly on a bound"),
        ("(low <= typical) & ", "", "only the upper bound"),
        ("mask & kept", "kept", "not actions"),
        ("kept[:, None]", f"(low <= {W}) & ({W} <= high)", "each token alone"),
        (W, f"{W}{CLAMP}", "clamped w in a kept row"),
        (W, "typical[:, None]", "keeps its own w"),
        (MASKED, f"{W} * mask * kept[:, None]", "gives NaN"),
    ],
    "overlong_penalty": [
        ("return min", "return -min", "sign is wrong"),
        (f"max(-1.0, {LINE})", LINE, "no floor"),
        ("min(0.0, ", "min(9.0, ", "bonus"),
        ("limit - buffer - ", "limit - ", "comes before the limit"),
        ("limit - buffer - n_tokens", "n_tokens - limit", "wrong way"),
        ("/ buffer", "/ limit", "divided by the limit"),
    ],
    "fill_batch": [
        (">= count", "> count", "once too often"),
        ("break", "pass", "once too often"),
        ("range(max_rounds)", "range(max_rounds + 1)", "more than max_rounds"),
        ("range(max_rounds)", "range(1)", "stopped drawing"),
        ("groups += ", "groups = ", "latest round"),
        ("groups[:count]", "groups", "more than `count`"),
        ("groups[:count]", "groups[-count:]", "last groups"),
        (SIGNAL, f"any({REWARDS})", "all right"),
        (SIGNAL, f"group and 0 < sum({REWARDS}) < len(group)", "rewards differ"),
        (SIGNAL, f"group and max({REWARDS}) - min({REWARDS}) > 1e-6", "tolerance"),
        (SIGNAL, f"__import__('numpy').std({REWARDS}) > 0", "mean or std rounds"),
        (SIGNAL, f"max({REWARDS}) > min({REWARDS})", "An empty group"),
        ("> 1", "!= 1", "kept an empty group"),
        ("episode.reward", "episode.rewards[-1]", "each episode's `reward`"),
    ],
    "play_until_balanced": [
        (POOLS, "[[]] * len(tasks)", "share one list"),
        (POOLS, "list(map({task: [] for task in tasks}.get, tasks))", "merged equal tasks"),
        ("pools[n] += ", "pools[tasks.index(tasks[n])] += ", "merged equal tasks"),
        ("pools[n] += ", "pools[n] = ", "left out episodes"),
        ("not is_finished(pool)", "not is_finished(pool[-2:])", "only the latest round"),
        ("> threshold", ">= threshold", "equal to the threshold"),
        ("> threshold", "> 0.5", "`threshold`, which varies"),
        (">= keep // 2", "> keep // 2", "finished task again"),
        (">= keep // 2", ">= 1", "fewer than keep / 2"),
        (BALANCED, "successes >= keep // 2", "both successes and failures"),
        (
            "is_finished(pool)]:",
            "is_finished(pool)] or []:\n            pass\n        if True:",
            "empty list",
        ),
        ("range(max_rounds)", "range(max_rounds + 1)", "more than max_rounds"),
        ("return pools", "return list(filter(is_finished, pools))", "whether it finished"),
        ("return pools", "tasks.clear()\n    return pools", "in place"),
    ],
    "choose_balanced": [
        ("> threshold", ">= threshold", "equal to the threshold"),
        ("<= threshold", "< threshold", "out of both classes"),
        (SHARE, "keep // 2", "shortfall"),
        ("keep - len(successes)", "keep // 2", "shortfall"),
        (SHARE, "keep", "Aim for half"),
        (CHOSEN, "failures[: keep - len(successes)] + successes", "failures first"),
        (CHOSEN, f"[e for e in pool if e in {CHOSEN}]", "pool's order throughout"),
        ("in pool if", "in sorted(pool, key=lambda e: -e.reward) if", "best of each class"),
        (f"return {CHOSEN}", f"return pool if len(pool) < keep else {CHOSEN}", "small pool"),
        (f"return {CHOSEN}", f"pool.clear()\n    return {CHOSEN}", "in place"),
    ],
    "repair_case_a": [
        ("56", "32", "still truncated"),
        ("56", "24", "changed nothing"),
        (A, 'with_setting("rollout.temperature", 0.02)', "hide the symptom"),
        (A, 'with_setting("optim.lr", 1e-9)', "still truncated"),
        (A, f'{A}.with_setting("optim.lr", 1e-5)', "change one thing"),
        (A, 'settings.update({"rollout.max_new_tokens": 56}) or case', "in place"),
        (f"case.{A}", 'Case("calculator", case.settings)', "changed the recipe"),
    ],
    "repair_case_b": [
        ("1.0", "0.03", "still idle"),
        ("1.0", "2.0", "goes too far"),
        (B, 'with_setting("rollout.samples", 2)', "hide the symptom"),
        (B, 'with_setting("algo.estimator", "reinforce")', "hide the symptom"),
    ],
    "repair_case_c": [
        (C, 'with_setting("reward", "strict_integer")', "still paid"),
        (C, 'with_function("verify_integer", lambda response, truth: False)', "right answers"),
        (
            C,
            'with_function("verify_integer", lambda r, t: verify_integer.__wrapped__(r, t) or t > 9999)',
            "accepts 999999",
        ),
    ],
    "repair_case_d": [
        (D, 'with_setting("algo.correction", "icepop")', "sampler_gap is still"),
        (D, 'with_setting("rollout.batch_size", 1)', "hide the symptom"),
        (
            D,
            'with_function("play_together", lambda games, generate, advance: advance([(g, [c]) for g, c in zip(games, generate([r for g in games for r in g.waiting.values()]))]))',
            "not its own",
        ),
        (D, 'with_function("play_together", case.function("play_together"))', "changed nothing"),
    ],
    "repair_case_e": [
        (E, 'with_setting("algo.correction", "tis")', "sampler_gap is still"),
        (E, 'with_setting("rollout.max_turns", 1)', "rollout.max_turns"),
        (E, 'with_setting("algo.unit", "turn")', "hide the symptom"),
        (
            E,
            'with_function("action_masks", lambda spans, _: action_masks.__wrapped__(spans, True))',
            "fault of its own",
        ),
    ],
    "rollout_faults": [
        ("count > max_length", "count >= max_length", "Exactly max_length"),
        ("= 1, True", "= 0, True", "nothing predicts it"),
        ("start < end", "start <= end", "empty range"),
        ("earliest = end", "earliest = start", "overlap"),
        ("in_order and ", "", "must not hide"),
        ("log_probs is not None", "log_probs", "empty list is not None"),
        ("reward, float)", "reward, int | float)", "An int"),
        (" and math.isfinite(reward)", "", "finite"),
    ],
    "read_steps": [
        ("int(found[1])", "found[1]", "numbers as text"),
        ("float(value)", "value", "values as text"),
        ("Global step", "✨ Global step", "no ✨"),
        ("([^']+)", r"(\w+)", "slash"),
        ("([^,]+)", r"(-?[\d.]+)", "exponent"),
        ("([^,]+)", r"([-\d.e]+)", "keep nan and inf"),
        (r"(.*?)\}", r"([^}]*)", "cut off"),
    ],
    "warning_signs": [
        ("sorted(steps)", "steps", "order of their numbers"),
        (">= patience", "> patience", "one step too long"),
        ("signs.setdefault(name, step)", "signs[name] = step", "Keep the first"),
        ("= 0 if", "= in_a_row.get(name, 0) if", "must reset"),
        ("low <= value <= high", "low < value < high", "equal to a limit"),
        ("not math.isfinite(value)", "math.isnan(value)", "wrong at once"),
    ],
}

# exercise -> the body of a right answer that is unlike the reference
RIGHT = {
    "tis_weights": """
        import math
        return torch.exp(torch.clip(trainer - sampler, math.log(low), math.log(high)))""",
    "icepop_weights": """
        import math
        gap = trainer - sampler
        return gap.exp().masked_fill((gap < math.log(low)) | (gap > math.log(high)), 0)""",
    "sequence_log_ratios": """
        rows = zip(log_probs, old_log_probs, mask)
        return torch.stack([new[own].mean() - old[own].mean() for new, old, own in rows])""",
    "sequence_masked_weights": """
        weights = torch.zeros_like(trainer)
        for row, own in enumerate(mask):
            gaps = trainer[row, own] - sampler[row, own]
            if low <= gaps.mean().exp() <= high:
                weights[row, own] = gaps.exp()
        return weights""",
    "overlong_penalty": """
        if n_tokens >= limit:
            return -1
        return 0 if limit - n_tokens > buffer else (limit - n_tokens) / buffer - 1""",
    "fill_batch": """
        from itertools import islice
        groups = (group for _ in range(max_rounds) for group in draw())
        useful = (list(g) for g in groups if any(e.reward != g[0].reward for e in g))
        return list(islice(useful, count))""",
    "play_until_balanced": """
        played, waiting = {}, dict(enumerate(tasks))
        while waiting and max_rounds:
            max_rounds -= 1
            for n, group in zip(list(waiting), play(list(waiting.values()))):
                played[n] = played.get(n, []) + group
                won = [episode.reward > threshold for episode in played[n]]
                if won.count(True) >= keep / 2 and won.count(False) >= keep / 2:
                    del waiting[n]
        return list(played.values())""",
    "choose_balanced": """
        good = [episode for episode in pool if episode.reward > threshold]
        bad = [episode for episode in pool if not episode.reward > threshold]
        while len(good) + len(bad) > keep:
            max(good, bad, key=len).pop()
        return good + bad""",
    "repair_case_a": """
        return Case(case.recipe, {**case.settings, "rollout.max_new_tokens": 128})""",
    "repair_case_b": """
        return case.with_setting("rollout.temperature", 0.7)""",
    "repair_case_c": """
        return case.with_setting("reward", "answer-0.01*length")""",
    "repair_case_d": """
        def in_order(games, generate, advance):
            while playing := [game for game in games if game.waiting]:
                replies = generate([r for game in playing for r in game.waiting.values()])
                advance([(game, [replies.pop(0) for _ in game.waiting]) for game in playing])
        return case.with_function("play_together", in_order)""",
    "repair_case_e": """
        def within_spans(spans, per_turn):
            samples = [[span] for span in spans] if per_turn else [spans]
            return [[any(a <= n < b for a, b in s) for n in range(s[-1][1])] for s in samples]
        return case.with_function("action_masks", within_spans)""",
    "rollout_faults": """
        tokens, faults = rollout["observation_tokens"], []
        edges = [1, *[edge for pair in rollout["action_ranges"] for edge in pair], len(tokens)]
        if tokens[max_length:]:
            faults.append("too long")
        if len(edges) == 2:
            faults.append("no actions")
        elif edges != sorted(edges) or any(a == b for a, b in rollout["action_ranges"]):
            faults.append("ranges")
        if rollout["rollout_log_probs"] is not None and len(rollout["rollout_log_probs"]) != len(tokens):
            faults.append("log-probs")
        if type(rollout["reward"]) is not float or not abs(rollout["reward"]) < math.inf:
            faults.append("reward")
        return faults""",
    "read_steps": """
        steps = {}
        for line in log.splitlines():
            number, _, rest = line.partition("Global step ")[2].partition(": {")
            if number.isdigit() and "}" in rest:
                pairs = [pair.split(": ") for pair in rest[: rest.index("}")].split(", ")]
                steps[int(number)] = {name[1:-1]: float(value) for name, value in pairs}
        return steps""",
    "warning_signs": """
        signs = {}
        for name in {name for metrics in steps.values() for name in metrics}:
            outside = []
            for step in sorted(step for step in steps if name in steps[step]):
                value = steps[step][name]
                outside.append(name in limits and (value < limits[name][0] or value > limits[name][1]))
                if not math.isfinite(value) or sum(outside[-patience:]) == patience:
                    signs[name] = step
                    break
        return signs""",
}
