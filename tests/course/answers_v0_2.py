"""Answers that a learner might give in lab v0.2."""

# Parts of solutions that several wrong answers replace.
LOG_SOFTMAX = "(logits / temperature).log_softmax(dim=-1)"
NUCLEUS = "ranked.cumsum(dim=-1) - ranked < top_p"
POSITIONS = "(attention.long().cumsum(dim=1) - 1)"
LABELS = "torch.where(attention & assistant, ids, IGNORE)"
LOG_SIGMOID = "-torch.nn.functional.logsigmoid(chosen - rejected)"
LAST = "(attention * torch.arange(attention.shape[1], device=hidden.device)).amax(dim=1)"
POINTS = "((first > second) + 0.5 * (first == second))"

# exercise -> [(text in the solution, what replaces it, words that the verdict must contain)]
WRONG = {
    "token_log_probs": [
        ("(logits / temperature)", "logits", "left out the temperature"),
        ("logits / temperature", "logits * temperature", "multiplied by the temperature"),
        (LOG_SOFTMAX, "(logits.log_softmax(dim=-1) / temperature)", "after the softmax"),
        ("log_softmax(dim=-1)", "softmax(dim=-1).log()", "rounded to 0"),
        ("log_softmax(dim=-1)", "softmax(dim=-1).add(1e-9).log()", "small constant"),
        ("log_softmax(dim=-1)", "log_softmax(dim=1)", "which here is time"),
        ("squeeze(-1)", "squeeze()", "dimension of size 1"),
        ("(logits / temperature)", "logits.div_(temperature)", "in place"),
        ("(logits /", "(logits.detach() /", "no gradient"),
    ],
    "top_p_filter": [
        (NUCLEUS, "ranked.cumsum(dim=-1) <= top_p", "takes the total past top_p"),
        ("< top_p", "<= top_p", "one token too many"),
        (" / ranked.sum(dim=-1, keepdim=True)", "", "did not rescale"),
        ("ranked.sum(dim=-1, keepdim=True)", "ranked.sum()", "whole batch"),
        (", descending=True", "", "likeliest first"),
        ("torch.zeros_like(probs).scatter(-1, order, ", "(", "left the tokens sorted"),
        (
            "torch.zeros_like(probs).scatter(-1, order, ranked / ranked.sum(dim=-1, keepdim=True))",
            "(ranked / ranked.sum(dim=-1, keepdim=True)).gather(-1, order)",
            "does not undo it",
        ),
        (
            NUCLEUS,
            "ranked >= ranked.gather(-1, (ranked.cumsum(-1) < top_p)[:, :-1].sum(-1, keepdim=True))",
            "tied at the edge",
        ),
    ],
    "position_ids": [
        (POSITIONS, "torch.arange(attention.shape[1]).expand_as(attention)", "left padding shifts"),
        (" - 1", "", "counted from 1"),
        (".clamp(min=0)", "", "position -1"),
        (".long()", ".float()", "torch.long"),
        (".cumsum(", ".cumsum_(", "in place"),
        (
            POSITIONS,
            "(torch.arange(attention.shape[1]) - (attention == 0).sum(1, keepdim=True))",
            "all the padding is on the left",
        ),
    ],
    "join_turns": [
        ("*reply, end_of_turn]", "*reply]", "left out the end token"),
        ("(len(reply) + 1)", "len(reply) + [False]", "did not mark the end token"),
        ("(len(reply) + 1)", "len(reply)", "differ in length"),
        ("[False] * len(context)", "[t == end_of_turn for t in context]", "another speaker's"),
        ("[False] * len(context) + [True]", "[0] * len(context) + [1]", "True and False"),
        (
            "        ids += [",
            "        if not reply: continue\n        ids += [",
            "skipped the turn",
        ),
        (
            "ids += [*context, *reply, end_of_turn]",
            "context += reply\n        ids += [*context, end_of_turn]",
            "in place",
        ),
    ],
    "sft_labels": [
        ("attention & assistant", "(ids != 2) & assistant", "found the padding by its id"),
        ("attention & assistant", "assistant", "learn the padding"),
        ("attention & assistant", "attention", "learn the prompt too"),
        ("attention & assistant", "ids * attention * assistant > 0", "took id 0"),
        (LABELS, "ids * (attention & assistant)", "Use IGNORE"),
        (LABELS, "ids.masked_fill_(~(attention & assistant), IGNORE)", "in place"),
        (LABELS, f"{LABELS}.roll(-1, 1)", "shifted the labels"),
        (LABELS, f"{LABELS}.float()", "torch.long"),
    ],
    "sft_loss": [
        ("total / n_tokens", "total / (labels[:, 1:] != IGNORE).sum()", "micro-batch's own mean"),
        ("total / n_tokens", "total", "did not divide"),
        (', reduction="sum"', "", "divided twice"),
        (
            "[:, :-1].flatten(0, 1), labels[:, 1:]",
            ".flatten(0, 1), labels",
            "did not shift",
        ),
        ("logits[:, :-1]", "logits[:, 1:]", "same end"),
        ("logits[:, :-1]", "logits.softmax(-1)[:, :-1]", "softmax before cross_entropy"),
        ("labels[:, 1:]", "labels[:, 1:].clamp(min=0)", "did not mask out"),
        ('"sum"\n    )', '"mean"\n    ) * (labels[:, 1:] != IGNORE).sum()', "mean of no tokens"),
        ("total / n_tokens", "total.item() / n_tokens", "no gradient"),
    ],
    "bradley_terry_loss": [
        ("chosen - rejected", "rejected - chosen", "swapped the replies"),
        ("return -", "return ", "sign is flipped"),
        (LOG_SIGMOID, f"{LOG_SIGMOID}.mean()", "averaged"),
        (LOG_SIGMOID, "-(chosen - rejected).sigmoid().log()", "rounded to 0"),
        (LOG_SIGMOID, "-((chosen - rejected).sigmoid() + 1e-8).log()", "small constant"),
        ("- rejected", "- rejected.detach()", "detached `rejected`"),
        (
            LOG_SIGMOID,
            "(m := rejected - chosen).relu() + (-m.abs()).exp().log1p()",
            "kink at a tie",
        ),
        (
            LOG_SIGMOID,
            "torch.where((m := rejected - chosen) < 0, m.exp().log1p(), m + (-m).exp().log1p())",
            "both of its branches",
        ),
    ],
    "sequence_scores": [
        (LAST, "-1", "may be padding"),
        (LAST, "attention.sum(dim=1)", "at the first padding"),
        (LAST, "attention.sum(dim=1) - 1", "ignores padding on the left"),
        (LAST, "attention.long().argmax(dim=1)", "first token"),
        (LAST, "attention.flip(1).long().argmax(dim=1)", "counted back from the end"),
        # The function is given no ids, so this one finds the end token by its hidden state.
        (LAST, "(hidden[..., 0] == 2).long().argmax(dim=1)", "first end token"),
        ("torch.arange(len(hidden))", ":", "Index the rows too"),
        ("squeeze(-1)", "squeeze()", "rows' dimension"),
        ("head(hidden", "head(hidden.detach()", "only the head could learn"),
    ],
    "win_rate": [
        (POINTS, "(first > second).float()", "tie as a loss"),
        (POINTS, "(first >= second).float()", "tie as a win"),
        (POINTS, "(first > second)[first != second].float()", "left the ties out"),
        (POINTS, "torch.where(first.isclose(second), 0.5, first > second)", "close scores"),
        ("first > second", "first < second", "wins of `second`"),
        (".item()", "", "Python float"),
    ],
    "calibration_error": [
        ("gaps.abs().sum()", "gaps.sum().abs()", "gaps cancel"),
        ("confidence - correct.float()", "(confidence - correct.float()).abs()", "own gap"),
        (" / len(confidence)", "", "by its count"),
        ("confidence - correct", "(index + 0.5) / bins - correct", "centre"),
        ("(confidence * bins)", "(confidence * bins).ceil().sub(1).clamp(min=0)", "bin below"),
        ("(confidence * bins)", "(confidence * bins).round()", "Round down"),
        ("- correct.float())", "- correct.float()) / index.bincount(minlength=bins)", "empty bin"),
        (
            "confidence - correct.float()",
            "(confidence - correct.float()) * (confidence < 1)",
            "exactly 1",
        ),
        (".item()", "", "Python float"),
    ],
}

# exercise -> a body that is right, and unlike the reference
RIGHT = {
    "token_log_probs": """
        return torch.distributions.Categorical(logits=logits / temperature).log_prob(tokens)""",
    "top_p_filter": """
        kept = probs.clone()
        for row in kept:
            total = 0.0
            for token in row.argsort().flip(0):
                if total >= top_p:
                    row[token] = 0
                total += row[token].item()
            row /= total
        return kept""",
    "position_ids": """
        positions = torch.full(attention.shape, attention.shape[1] - 1)
        for row, real in zip(positions, attention.bool()):
            row[real] = torch.arange(int(real.sum()))
        return positions""",
    "join_turns": """
        ids, places = [], set()
        for turn, context in enumerate(contexts):
            start = len(ids) + len(context)
            ids = ids + context + replies[turn] + [end_of_turn]
            places.update(range(start, len(ids)))
        return ids, [place in places for place in range(len(ids))]""",
    "sft_labels": """
        labels = ids.clone()
        labels[~attention] = -100
        labels[~assistant] = -100
        return labels""",
    "sft_loss": """
        following = labels[:, 1:]
        picked = logits.softmax(-1)[:, :-1].gather(2, following.clamp(min=0)[..., None])[..., 0]
        return -(picked.log() * (following >= 0) / n_tokens).sum()""",
    "bradley_terry_loss": "return torch.logaddexp(chosen, rejected) - chosen",
    "sequence_scores": """
        scores = head(hidden)[..., 0]
        return torch.stack([row[real][-1] for row, real in zip(scores, attention)])""",
    "win_rate": "return (float((first - second).sign().sum()) / len(first) + 1) / 2",
    "calibration_error": """
        edges, error = torch.linspace(0, 1, bins + 1), 0.0
        for low, high in zip(edges, edges[1:]):
            inside = (confidence >= low) & ((confidence < high) | (high == 1))
            if inside.any():
                gap = confidence[inside].mean() - correct[inside].float().mean()
                error += float(inside.float().mean() * gap.abs())
        return error""",
}
