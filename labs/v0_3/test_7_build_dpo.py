"""Graded tests for the DPO build. Each takes one of your stages as its argument."""

import torch

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.expect import expect, gradient, require
from agentrl_lab.course.expect_updates import (
    Recorder,
    expect_short_run,
    expect_to_learn,
    toy_log_probs,
    toy_model,
)
from agentrl_lab.course.grading import Mistake, trains
from agentrl_lab.exercise import stand_ins
from agentrl_lab.minimal import dpo, sft


def row(prompt, reply):
    return prompt + reply, [False] * len(prompt) + [True] * len(reply)


CHOSEN = [row([3, 5], [7, 0, 2]), row([9, 1, 4], [6])]
REJECTED = [row([3, 5], [8]), row([9, 1, 4], [2, 2, 11])]


def test_each_reply_follows_its_prompt(pair_rows):
    tokenizer = pretrained()[1]
    pairs = [("Say cat.", "cat", "A dog."), ("Say sun.", "The sun.", "moon")]
    got = [[tuple(row) for row in rows] for rows in pair_rows(tokenizer, pairs)]

    def of(prompt, reply):
        chat = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        return sft.chat_row(tokenizer, chat)

    want = [[of(pair[0], pair[side]) for pair in pairs] for side in (1, 2)]
    if got == want[::-1]:
        raise Mistake("You swapped the two lists. The chosen rows come first.")
    require(got == want, "Each row must be `chat_row` of the user's message and one reply.")


def test_log_probs_line_up_with_the_ids(written_log_probs):
    model = toy_model()
    ids, attention, written = sft.pad_rows(CHOSEN)

    def table(shift):
        return torch.tensor([[0, *toy_log_probs(model, r, shift).tolist()] for r in ids.tolist()])

    mistakes = {
        "Your logits are off by one. Those at position t predict token t + 1.": table(0) * written,
        "You kept the prompt. Keep only what is written.": table(1) * attention,
        "You kept the prompt and the padding. Keep only what is written.": table(1),
        "A column is missing. Put a column of zeros first.": (table(1) * written)[:, 1:],
        "Your column of zeros is last. Put it first.": (table(1) * written).roll(-1, 1),
    }
    got = written_log_probs(model, ids, attention, written)
    expect(got, table(1) * written, "two padded rows", mistakes, atol=1e-3)
    require(gradient(got, next(model.parameters())).any(), "No gradient reaches the model.")


def test_the_gradient(dpo_update):
    model, reference = toy_model(), toy_model(seed=1)

    def totals(model, rows):
        return torch.stack([toy_log_probs(model, r)[torch.tensor(m[1:])].sum() for r, m in rows])

    def loss(sign=1, beta=0.3, against=1, imitation=1):
        def of(model):
            chosen, rejected = (
                totals(model, rows) - against * totals(reference, rows).detach()
                for rows in (CHOSEN, REJECTED)
            )
            preference = -torch.sigmoid(sign * beta * (chosen - rejected)).log().mean()
            return preference - imitation * totals(model, CHOSEN).sum() / 4

        return of

    optimizer, before = Recorder(model, lr=0.01), loss()(model).item()
    first = dpo_update(model, reference, optimizer, CHOSEN, REJECTED, 0.3)
    dpo_update(model, reference, optimizer, CHOSEN, REJECTED, 0.3)
    if any(weight.grad is not None for weight in reference.parameters()):
        raise Mistake("A gradient reached the reference. Run it under torch.no_grad().")
    mistakes = {
        "Your sign is flipped: you raised the rejected reply.": loss(sign=-1),
        "You left out β.": loss(beta=1),
        "You left out the reference.": loss(against=0),
        "You left out the SFT term.": loss(imitation=0),
        "The sign of your SFT term is flipped.": loss(imitation=-1),
        "Your SFT term is a mean over replies. Take it over tokens.": loss(imitation=2),
    }
    optimizer.expect(2, loss(), mistakes)
    expect(first, before, "the loss that you return", atol=1e-3)


def test_two_steps_against_a_fixed_reference(train_dpo):
    seen = []

    def watched(model, reference, *rest, **named):
        seen.append(sum(float(weight.detach().sum()) for weight in reference.parameters()))
        return dpo.dpo_update.__wrapped__(model, reference, *rest, **named)

    stand_ins["dpo_update"] = watched
    expect_short_run(train_dpo, "train_dpo")
    if len(set(seen)) > 1:
        raise Mistake("Your reference changes as you train. Make one deep copy, before the loop.")


@trains
def test_it_beats_its_starting_model(train_dpo):
    expect_to_learn(train_dpo, "train_dpo")
