"""Answers that a learner might give in lab v0.5."""

# Parts of solutions that several wrong answers replace.
PIECES = 'reply.split("<tool_call>")[1:]'
FINDALL = '__import__("re").findall(r"{}", reply)'
WHOLE = "if right.denominator != 1:"
POWER_LIMIT = "left not in (0, 1, -1) and bits(left) * abs(right) > MAX_BITS"
SIDES = (
    "operator, left, right = tree[0], evaluate_arithmetic(tree[1]), evaluate_arithmetic(tree[2])"
)
NO_CALLS = "if not observations:"
PLAYING = "[game for game in games if game.waiting]"
DEALT = "[next(completions) for _ in game.waiting]"
MOVES = f"[(game, {DEALT}) for game in playing]"
GAP = "[False] * (start - len(mask))"
RETURN = "sum(paid[min(t, len(paid) - 1) :])"
TABLE = "torch.tensor(returns, dtype=torch.float32)"
SPREAD = "compare(rewards[None])[0].repeat_interleave(n_replies)"

# exercise -> [(text in the solution, what replaces it, words that the verdict must contain)]
WRONG = {
    "parse_tool_calls": [
        (
            'reply.split("<tool_call>")[1:]:\n        body, closing, _ = opened.partition',
            FINDALL.format("(?s)<tool_call>(.*</tool_call>)")
            + ":\n        body, closing, _ = opened.rpartition",
            "greedy",
        ),
        (PIECES, FINDALL.format("(?s)<tool_call>(.*?</tool_call>)"), "never closed"),
        (PIECES, FINDALL.format("(?s)<tool_call>(.*?</tool_call>|.*)"), "swallow the next"),
        (PIECES, FINDALL.format("<tool_call>(.*?)(?=<tool_call>|$)"), "several lines"),
        (".partition", ".rpartition", "Stop at the first"),
        ("[1:]", "", "before the first opening"),
        ("[1:]", "[1:2]", "only the first call"),
        (" if closing else None", "", "no closing tag"),
        ("(ValueError, RecursionError)", "ValueError", "raised RecursionError"),
        ("(ValueError, ", "(json.JSONDecodeError, ", "raised ValueError"),
        ("json.loads(body)", "json.JSONDecoder().raw_decode(body.strip())[0]", "not JSON"),
        ("str(name)", "name", "not a string"),
        ("dict(arguments)", "arguments", "arguments that are not an object"),
        ("dict(arguments)}", "dict(arguments)} if arguments", "empty arguments"),
        ("dict(arguments)}", "dict(arguments)} if len(fields) == 2", "other keys"),
        ("calls.append(None)", "pass", "left out a malformed call"),
        ("ToolCall(name, arguments)", "fields", "Always return a list"),
    ],
    "evaluate_arithmetic": [
        (POWER_LIMIT, "bits(left**right) > MAX_BITS", "not by the size of the result"),
        (POWER_LIMIT, "False", "predicted size is over"),
        (POWER_LIMIT, f"left**right is not None and {POWER_LIMIT}", "before refusing it"),
        ("left not in (0, 1, -1) and ", "", "power of 0, 1 or -1"),
        ("left not in (0, 1, -1)", "abs(left) > 1", "between -1 and 1"),
        ("abs(right)", "right", "negative exponent past"),
        ("> MAX_BITS", ">= MAX_BITS", "exactly MAX_BITS"),
        ("bits(left) + bits(right)", "max(bits(left), bits(right))", "You allowed a +"),
        (WHOLE, "if False:", "not a whole number"),
        (WHOLE, "if right.denominator != 1 or right < 0:", "refused a negative exponent"),
        (WHOLE, "if right.denominator != 1 and right < 5000:", "checked the size first"),
        ("left / right", "Fraction(left // right)", "with //"),
        ("left / right", "float(left / right)", "Return a Fraction"),
        ("left / right", "Fraction(float(left / right))", "through a float"),
        ("left / right", "left / right if right else right", "hid a division by 0"),
        ("left - right", "right - left", "swapped"),
        (
            SIDES,
            "operator, right, left = tree[0], *map(evaluate_arithmetic, tree[:0:-1])",
            "right side first",
        ),
    ],
    "tool_turn": [
        (NO_CALLS, 'if not observations or "####" in reply:', "answer beside a call"),
        (NO_CALLS, "if not observations or grade_answer(reply, truth):", "answer beside a call"),
        (NO_CALLS, "if all(each.failure for each in observations):", "at a failed call"),
        ('"tool_errors": errors', '"tool_errors": errors, "accuracy": 0.0', "graded a reply"),
        (" if truth else {}", "", "has no truth"),
        ("grade_answer(reply, truth)", "grade_answer(truth, reply)", "in that order"),
        ("grade_answer(reply, truth)", "truth in reply", "grade_answer"),
        ("Turn(scores", "Turn(reward=float(grade_answer(reply, truth)), scores", "turn's reward"),
        ("Turn(scores", "Turn({SEAT: []}, scores", "asked again"),
        ('"role": "tool"', '"role": "user"', "another role"),
        ("in observations]", "in observations if not each.failure]", "left out failed calls"),
        ("each.failure is not None", 'each.text.startswith("Error")', "by its text"),
        ("errors = sum", "errors = any", "Count them"),
        ("    return Turn({", "    observations.clear()\n    return Turn({", "in place"),
    ],
    "play_together": [
        (PLAYING, f"{PLAYING}[:1]", "one at a time"),
        (PLAYING, "any(game.waiting for game in games) and games", "kept a finished game"),
        (PLAYING, "all(game.waiting for game in games) and games", "stopped while"),
        (f"playing := {PLAYING}:", f"[playing := {PLAYING}]:", "empty list"),
        (
            f"playing := {PLAYING}:",
            f"games:\n        if not (playing := {PLAYING}):\n            continue",
            "never ends",
        ),
        ("while ", "if ", "stopped while"),
        ("game.waiting.values()", "game.waiting", "values of each"),
        ("game.waiting.values()", "map(game.waiting.get, sorted(game.waiting))", "reordered"),
        ("game.waiting.values()", "[*game.waiting.values()][:1]", "seats are waiting"),
        ("iter(generate(requests))", "reversed(generate(requests))", "wrong game"),
        (
            f"iter(generate(requests))\n        advance({MOVES})",
            "generate(requests)\n        advance([(g, completions[i : i + len(g.waiting)]) for i, g in enumerate(playing)])",
            "wrong game",
        ),
        (
            f"iter(generate(requests))\n        advance({MOVES})",
            "generate(requests)\n        advance([(g, [completions[requests.index(r)] for r in g.waiting.values()]) for g in playing])",
            "wrong game",
        ),
        (DEALT, "next(completions)", "list of pairs"),
        (f"advance({MOVES})", f"[advance([move]) for move in {MOVES}]", "One call takes them all"),
        (f"advance({MOVES})", "pass", "before calling advance"),
        (f"advance({MOVES})", f"advance({MOVES})\n        games[:] = {PLAYING}", "in place"),
    ],
    "action_masks": [
        (GAP, "[bool(mask)] * (start - len(mask))", "tool's output"),
        (GAP, "[True] * (start - len(mask))", "the prompt too"),
        (GAP, "[False] * start", "from the reply before"),
        ("(end - start)", "(end - start + 1)", "one past the reply"),
        ("[[span] for span in spans]", "[spans[: i + 1] for i in range(len(spans))]", "again"),
        ("if per_turn", "if not per_turn", "though per_turn"),
        ("append(mask)", "append(mask + [False] * (spans[-1][1] - len(mask)))", "full length"),
        ("return masks", "return masks if per_turn else masks[0]", "a list of masks"),
        ("return masks", "spans.pop()\n    return masks", "in place"),
    ],
    "turn_advantages": [
        (RETURN, "paid[min(t, len(paid) - 1)]", "by its own reward"),
        (RETURN, "sum(paid)", "paid before the turn"),
        (RETURN, "sum(paid[: t + 1])", "looks ahead"),
        (RETURN, "sum(paid[t:])", "a return of 0"),
        (RETURN, "sum(paid[t:] or paid)", "its total"),
        (RETURN, "sum((paid + paid[-1:] * longest)[t:longest])", "padded the rewards"),
        ("longest = max", "longest = min", "to the shortest"),
        (f"compare({TABLE}).T", f"compare({TABLE}.T)", "turns with each other"),
        (
            f"compare({TABLE})",
            f"compare({TABLE}.view(1, -1)).view(longest, -1)",
            "one baseline over all the turns",
        ),
        (f"compare({TABLE})", TABLE, "through compare"),
        (f"compare({TABLE})", f"((x := {TABLE}) - x.mean(1, keepdim=True))", "mean yourself"),
        (")).T", "))", "Transpose"),
        ("float32", "float64", "float32 tensor"),
        (
            "    returns = ",
            "    for paid in rewards:\n        paid += [0.0] * (longest - len(paid))\n    returns = ",
            "in place",
        ),
    ],
    "may_see": [
        ("return is_wolf", "return True", "night talk"),
        ("return is_wolf", "return is_wolf or event.player == seat", "Not even the victim"),
        ("return is_wolf", "return is_wolf and event.player == seat", "from a wolf"),
        (
            "return event.player == seat\n",
            'return event.player == seat or (is_wolf and roles[event.player] == "werewolf")\n',
            "leaked a thought",
        ),
        (
            "return event.player == seat\n",
            "return seat in (event.player, event.move.target)\n",
            "seer or the witch",
        ),
        ('(is_wolf and roles[event.player] == "werewolf")', "is_wolf", "leaked a role"),
        (
            'is_wolf and roles[event.player] == "werewolf"',
            "roles[event.player] == roles[seat]",
            "leaked a role",
        ),
        (' or (is_wolf and roles[event.player] == "werewolf")', "", "know each other"),
        ("event.kind in public", "True", "not listed"),
        ("event.kind in public", "event.kind in public or None", "Return True or False"),
        ('"last_words", ', "", "hid a public event"),
        ("is_wolf = ", "role = roles[event.player]\n    is_wolf = ", "have no player"),
        ("roles[seat]", 'roles.setdefault("", "") or roles[seat]', "in place"),
    ],
    "team_reward": [
        (" if failed_side == side else None", "", "charged an opponent's failure"),
        ("else None", "else 1.0", "as a win"),
        ("else None", "else 0.0", "opponent's failure as a loss"),
        ("-0.1", "0.0", "cost more than losing"),
        ("-0.1 if", "None if", "drops the game"),
        ("winner == side", 'winner == "werewolf"', "which varies"),
        ("float(winner == side)", "1.0 if winner == side else -1.0", "charged for a loss"),
    ],
    "multi_step_advantages": [
        (SPREAD, "compare(rewards.repeat_interleave(n_replies)[None])[0]", "over replies"),
        (SPREAD, "(x := rewards.repeat_interleave(n_replies)) - x.mean()", "over replies"),
        (
            SPREAD,
            "compare(rewards[n_replies > 0][None])[0].repeat_interleave(n_replies[n_replies > 0])",
            "no replies out of the baseline",
        ),
        ("compare(rewards[None])[0]", "compare(rewards)", "One task is one row"),
        ("rewards[None])[0]", "rewards[:, None])[:, 0]", "group of its own"),
        ("compare(rewards[None])[0]", "rewards", "through compare"),
        ("compare(rewards[None])[0]", "(rewards - rewards.mean())", "mean yourself"),
        ("compare(rewards[None])[0]", "rewards.copy_(compare(rewards[None])[0])", "in place"),
        ("[0]", "[0].div(n_replies)", "gets it whole"),
        (".repeat_interleave(n_replies)", "", "one advantage an episode"),
        ("(n_replies)", "(n_replies.clamp(min=1))", "episode that has none"),
    ],
    "opponent_probabilities": [
        ("(1 - rate)", "rate", "prefers easy"),
        ("share * (1", "(1", "left out the shares"),
        ("any(weights)", "all(weights)", "only if all"),
        ("weight / sum(weights)", "weight", "add up to 1"),
    ],
    "draw_opponents": [
        (
            "[opponent for opponent in drawn for _ in range(group_size)]",
            "drawn * group_size",
            "different opponents",
        ),
        ("weights=probabilities, ", "", "ignored the probabilities"),
        ("rng.choices", "random.choices", "follow `rng`"),
    ],
    "cross_play_table": [
        ("play(row, column)", "play(column, row)", "swapped"),
        (
            "[result for result in play(row, column) if result is not None]",
            "[r or 0 for r in play(row, column)]",
            "as losses",
        ),
    ],
    "worst_cases": [
        ("1 - max(column)", "min(column)", "1 minus that"),
        ("max(column)", "min(column)", "wins most"),
    ],
    "split_passages": [
        (r'r"\n\s*\n"', r'"\n\n"', "white space ends"),
        (r'r"\n\s*\n"', r'"\n"', "single line break"),
        ("max(1, len(words) - overlap)", "len(words)", "reached the end"),
    ],
    "was_retrieved": [
        ('f" {wanted} " in', "wanted in", "part of a word"),
        ("bool(wanted) and ", "", "no words"),
        ("in results", 'in [" ".join(results)]', "within one result"),
    ],
    "step_advantages": [
        ("torch.zeros_like(returns)", "returns.clone()", "gets 0"),
        ("> 1", "> 0", "met only once"),
        ("group_by_state(states)", "[list(range(len(states)))]", "all steps together"),
    ],
    "gigpo_advantages": [
        ("gamma**later * ", "", "left out the discount"),
        ("of_episodes + ", "", "episode's advantage"),
        ("weight * ", "", "`weight`"),
    ],
    "extract_code": [("[-1]", "[0]", "first block"), ("parts[1::2] or ", "", "text after")],
    "code_turn": [
        ("visible and not hidden_failure", "visible", "only the visible"),
        ("visible and not hidden_failure", "not hidden_failure", "wrong too"),
        ("(n_attempts - 1)", "n_attempts", "first attempt is free"),
        ("if visible_failure and", "if (visible_failure or hidden_failure) and", "tells the agent"),
        ('"content": visible_failure', '"content": visible_failure + hidden_failure', "showed"),
        ("n_attempts < attempts", "n_attempts <= attempts", "No attempt is left"),
    ],
    "next_context": [
        ("notes is not None", "notes", "still notes"),
        (", *exchanges[-1]]", "]", "dropped the latest"),
        ("**last, ", '"role": "user", ', "other keys"),
        ("*earlier, last = opening", '*earlier, last = opening; last["seen"] = True', "in place"),
        ("[*opening, ", "[", "dropped the opening"),
        ("[-settings.window :]", "[: settings.window]", "first exchanges"),
        ("[-1][1:]", "[-1]", "twice"),
    ],
}

# exercise -> the body of a right answer unlike the reference
RIGHT = {
    "parse_tool_calls": """
        import re

        def read(text, tag):
            try:
                fields = json.loads(text)
                name, arguments = fields["name"], fields["arguments"]
            except Exception:
                return None
            if tag == "</tool_call>" and type(name) is str and type(arguments) is dict:
                return ToolCall(name=name, arguments=arguments)

        found = re.findall("<tool_call>(.*?)(?=(</?tool_call>|$))", reply, re.DOTALL)
        return [read(text, tag) for text, tag in found]""",
    "evaluate_arithmetic": """
        if type(tree) is not tuple:
            return tree
        sign, *sides = tree
        a, b = map(evaluate_arithmetic, sides)
        size = bits(a) + bits(b)
        if sign == "^":
            if b % 1:
                raise ValueError
            size = 0 if a * a * a == a else bits(a) * abs(b)
        if size > MAX_BITS:
            raise OverflowError
        if sign == "^":
            top, bottom = (a if b >= 0 else 1 / a).as_integer_ratio()
            return Fraction(top ** abs(int(b)), bottom ** abs(int(b)))
        return {"+": a.__add__, "-": a.__sub__, "*": a.__mul__, "/": a.__truediv__}[sign](b)""",
    "tool_turn": """
        ask, scores = {}, {}
        for each in observations:
            ask.setdefault(SEAT, []).append(Message(content=each.text, role="tool"))
            scores["tool_errors"] = scores.get("tool_errors", 0.0) + bool(each.failure)
            scores["tool_calls"] = scores.get("tool_calls", 0.0) + 1
        if truth != "" and not ask:
            scores["accuracy"] = 1.0 if grade_answer(reply, truth) else 0.0
        return Turn(ask=ask, reward=0, scores=scores)""",
    "play_together": """
        owners = [i for i, game in enumerate(games) for _ in game.waiting]
        if not owners:
            return
        requests = []
        for game in games:
            requests.extend(game.waiting[seat] for seat in game.waiting)
        completions, dealt = generate(requests), {}
        for i in owners:
            dealt.setdefault(i, []).append(completions.pop(0))
        advance([(games[i], own) for i, own in dealt.items()])
        play_together([games[i] for i in dealt], generate, advance)""",
    "action_masks": """
        if per_turn:
            return [[i >= start for i in range(end)] for start, end in spans]
        return [[any(a <= i < b for a, b in spans) for i in range(spans[-1][1])]]""",
    "turn_advantages": """
        returns = [torch.tensor(paid).float().flip(0).cumsum(0).flip(0) for paid in rewards]
        columns = []
        for t in range(max(len(paid) for paid in rewards)):
            group = torch.stack([row[t] if t < len(row) else row[-1] for row in returns])
            columns.append(compare(group.unsqueeze(0)).squeeze(0))
        return torch.stack(columns, dim=1)""",
    "may_see": """
        wolves = {name for name, role in roles.items() if role == "werewolf"}
        match event.kind:
            case "night" | "day" | "died" | "nobody_died" | "speak" | "last_words":
                return True
            case "vote" | "out" | "end":
                return True
            case "role" if event.detail == "werewolf":
                return seat in wolves
            case "talk" | "kill" | "victim":
                return seat in wolves
            case "role" | "thought" | "check" | "checked" | "potion" | "warning":
                return seat == event.player
        return False""",
    "team_reward": """
        if winner:
            return 1 if winner == side else 0
        return {side: -1 / 10}.get(failed_side)""",
    "multi_step_advantages": """
        scores = compare(rewards.reshape(1, -1)).flatten().tolist()
        return torch.tensor([a for a, n in zip(scores, n_replies.tolist()) for _ in range(n)])""",
    "opponent_probabilities": """
        weights = [shares[i] * pow(1 - win_rates[i], focus) for i in range(len(shares))]
        total = sum(weights)
        return [w / total for w in weights] if total else [s / sum(shares) for s in shares]""",
    "draw_opponents": """
        games = []
        for _ in range(n_groups):
            games += rng.choices(pool, probabilities) * group_size
        return games""",
    "cross_play_table": """
        table = []
        for a in players:
            table.append([])
            for b in players:
                results = list(play(a, b))
                count = len(results) - results.count(None)
                table[-1].append((sum(filter(None, results)) / count, count))
        return table""",
    "worst_cases": """
        columns = [min(1 - row[j] for row in rates) for j in range(len(rates[0]))]
        return list(map(min, rates)), columns""",
    "split_passages": """
        passages, words = [], []
        for line in [*text.splitlines(), ""]:
            words += line.split()
            while words and not line.strip():
                passages.append(" ".join(words[:most_words]))
                words = words[most_words - overlap :] if len(words) > most_words else []
        return passages""",
    "was_retrieved": """
        wanted = words(answer)
        for found in map(words, results):
            if wanted and any(found[i : i + len(wanted)] == wanted for i in range(len(found))):
                return True
        return False""",
    "step_advantages": """
        result = []
        for i, state in enumerate(states):
            same = [j for j, other in enumerate(states) if other == state]
            row = compare(returns[same].view(1, -1))[0] if len(same) > 1 else [0.0]
            result.append(float(row[same.index(i)]))
        return torch.tensor(result)""",
    "gigpo_advantages": """
        scores = compare(torch.tensor([[float(sum(each)) for each in rewards]]))[0].tolist()
        first, returns = [], []
        for paid, score in zip(rewards, scores):
            own = [0.0]
            for reward in reversed(paid):
                own.insert(0, reward + gamma * own[0])
            first, returns = first + [score] * len(paid), returns + own[:-1]
        second = step_advantages(sum(states, []), torch.tensor(returns), compare)
        return torch.tensor(first) + weight * second""",
    "extract_code": """
        block, inside = None, False
        for line in reply.splitlines():
            if line.startswith("```"):
                inside = not inside
                block = [] if inside else block
            elif inside:
                block.append(line)
        return (reply if block is None else chr(10).join(block)).strip()""",
    "code_turn": """
        if visible_failure != "" and attempts - n_attempts >= 1:
            return Turn(ask={SEAT: [dict(role="user", content=visible_failure)]})
        scores = dict(accuracy=0.0, visible_rate=0.0, overfit_rate=0.0, mended_rate=0.0)
        if visible_failure:
            return Turn(scores=scores)
        if hidden_failure:
            return Turn(scores=scores | dict(visible_rate=1.0, overfit_rate=1.0))
        scores.update(accuracy=1.0, visible_rate=1.0, mended_rate=float(n_attempts != 1))
        return Turn(reward=retry_factor**n_attempts / retry_factor, scores=scores)""",
    "next_context": """
        if isinstance(notes, str):
            task = dict(opening[-1])
            task["content"] += chr(10) + "Notes: " + notes
            return "replace", opening[:-1] + [task] + exchanges[-1]
        if settings.window and (extra := len(exchanges) - settings.window) > 0:
            return "replace", sum(exchanges[extra:], opening)
        if settings.notes_every and len(exchanges) > settings.notes_every:
            return "ask", [dict(role="user", content=settings.notes_prompt)]
        _, *messages = exchanges[-1]
        return "append", messages""",
}
