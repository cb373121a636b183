"""Answers that a learner might give in lab v0.7."""

# exercise -> [(text in the solution, what replaces it, words that the verdict must contain)]
WRONG = {
    "yes_probability": [
        ("(logits[:, yes] - logits[:, no]).sigmoid()", "logits.softmax(-1)[:, yes]", "among all"),
        (
            "(logits[:, yes] - logits[:, no]).sigmoid()",
            "(p := logits.softmax(-1))[:, yes] / (p[:, yes] + p[:, no])",
            "rounded to 0",
        ),
    ],
    "cohens_kappa": [
        ("(observed - chance) / (1 - chance)", "observed", "observed agreement"),
        ("(observed - chance) / (1 - chance)", "2 * observed - 1", "not always 0.5"),
    ],
    "rubric_reward": [
        (" if weight > 0", "", "Only positive"),
        ("return earned", "return max(0, earned)", "negative sum"),
    ],
    "reverse_kl": [
        (
            "student.exp() * (student - teacher)",
            "teacher.exp() * (teacher - student)",
            "KL(teacher",
        ),
        (" / temperature", "", "temperature"),
        ("student.exp()", "student.exp().detach()", "detached p"),
        (".detach()", "", "teacher got a gradient"),
    ],
    "distillation_losses": [
        ("reverse_kl(student, teacher", "reverse_kl(teacher, student", "swapped"),
        (".float()", "", "float32"),
    ],
    "same_reply": [
        ("calls == other_calls", "str(calls) == str(other_calls)", "as text"),
        ("words.strip() == other_words.strip() and ", "", "overlooked the words"),
        (" and calls == other_calls", "", "changed argument"),
    ],
    "continuation": [
        ("request[count + 1 :]", "request[count:]", "leave it out"),
        ('same_reply(reply, sent_back["content"])', 'reply == sent_back["content"]', "same_reply"),
        (" or request[:count] != earlier", "", "does not only add"),
    ],
    "join_calls": [
        ("sequences.pop()[1] if joins", "sequences.pop()[1][:0] if joins", "lost the marks"),
        ("[False] * (len(prompt)", "[bool(mask)] * (len(prompt)", "result too"),
        (" and prompt[: len(sequences[-1][0])] == sequences[-1][0]", "", "without comparing"),
    ],
}

RIGHT = {
    "yes_probability": """
        return logits[:, [yes, no]].softmax(dim=1)[:, 0]""",
    "cohens_kappa": """
        wrong = sum(a != b for a, b in zip(verdicts, truths))
        by_chance = sum(a != b for a in verdicts for b in truths) / len(truths)
        return 1 - wrong / by_chance if by_chance else 0.0""",
    "rubric_reward": """
        return sum(v * w for v, w in zip(verdicts, weights)) / sum(max(w, 0) for w in weights)""",
    "reverse_kl": """
        log_p = torch.log_softmax(student_logits / temperature, -1)
        log_q = torch.log_softmax(teacher_logits / temperature, -1).detach()
        return torch.nn.functional.kl_div(log_q, log_p, reduction="none", log_target=True).sum(-1)""",
    "distillation_losses": """
        n = min(student_logits.size(-1), teacher_logits.size(-1))
        table = torch.zeros(actions.shape)
        table[actions] = reverse_kl(student_logits.float()[:, :n], teacher_logits.float()[:, :n], temperature)
        return table""",
    "same_reply": """
        a, b = map(split_calls, (sampled, sent_back))
        return (a[0].strip(), a[1]) == (b[0].strip(), b[1])""",
    "continuation": """
        start, rest = request[: len(earlier)], request[len(earlier) :]
        if start == earlier and rest[1:] and rest[0]["role"] == "assistant":
            if same_reply(reply, rest[0]["content"]):
                return rest[1:]""",
    "join_calls": """
        result = []
        for prompt, reply in calls:
            if not result or result[-1][0] != prompt[: len(result[-1][0])]:
                result.append(([], []))
            ids, mask = result[-1]
            read = prompt[len(ids) :]
            ids += read + reply
            mask += [False] * len(read) + [True] * len(reply)
        return result""",
}
