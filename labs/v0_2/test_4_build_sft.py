"""Graded tests for the SFT build. Each takes one of your stages as its argument."""

import torch

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.expect import expect, require
from agentrl_lab.course.expect_updates import (
    Recorder,
    expect_short_run,
    expect_to_learn,
    toy_log_probs,
    toy_model,
)
from agentrl_lab.course.grading import Mistake, trains

ROWS = [
    ([3, 5, 0, 7, 2, 9, 4], [False, False, True, True, False, True, True]),
    ([6, 8, 1], [False, False, True]),
]


def test_the_assistant_writes_its_words_and_its_end_token(chat_row):
    tokenizer = pretrained()[1]
    roles = ["system", "user", "assistant", "user", "assistant"]
    words = ["Be kind.", "Say cat.", "cat", "Say it again.", "A cat."]
    chat = [{"role": role, "content": text} for role, text in zip(roles, words, strict=True)]
    for messages in chat[1:3], chat:
        ids, written = chat_row(tokenizer, messages)
        require(len(ids) == len(written), "Return one true or false for each id.")
        text = tokenizer.apply_chat_template(messages, tokenize=False).removesuffix("\n")
        got = tokenizer.decode(ids)
        require(got == text, f"Your ids spell {got!r}. They should spell {text!r}.")
        got = tokenizer.decode([token for token, on in zip(ids, written, strict=True) if on])
        replies = [message["content"] for message in messages if message["role"] == "assistant"]
        want = "".join(reply + tokenizer.eos_token for reply in replies)
        if "Say" in got or "assistant" in got:
            raise Mistake(f"You marked a prompt or a header as written: {got!r}.")
        if got == "".join(replies):
            raise Mistake("You did not mark the end token, so the model would never learn to stop.")
        require(got == want, f"You marked {got!r} as written. It should be {want!r}.")


def test_padding(pad_rows):
    ids, attention, written = pad_rows([(list(ids), list(mask)) for ids, mask in ROWS])
    left = {"You padded on the left. Pad on the right.": [ROWS[0][0], [0, 0, 0, 0, 6, 8, 1]]}
    expect(ids, [ROWS[0][0], [6, 8, 1, 0, 0, 0, 0]], "the ids", left)
    by_id = {"You made the mask from the ids. The id 0 is also a real token.": ids != 0}
    expect(attention, [[1] * 7, [1, 1, 1, 0, 0, 0, 0]], "`attention`", by_id)
    padding = {"You marked the padding as written.": [ROWS[0][1], [0, 0, 1, 1, 1, 1, 1]]}
    expect(written, [ROWS[0][1], [0, 0, 1, 0, 0, 0, 0]], "`written`", padding)
    kinds = ids.dtype, attention.dtype, written.dtype
    require(kinds == (torch.long, torch.bool, torch.bool), f"The types are wrong: {kinds}.")


def loss(rows=ROWS, shift=1, by_row=False):
    def of(model):
        kept = [toy_log_probs(model, ids, shift)[torch.tensor(mask[1:])] for ids, mask in rows]
        return -torch.cat([row.mean()[None] for row in kept] if by_row else kept).mean()

    return of


def test_the_gradient(sft_update):
    model = toy_model()
    optimizer, before = Recorder(model), loss()(model).item()
    first = sft_update(model, optimizer, ROWS)
    sft_update(model, optimizer, ROWS)
    mistakes = {
        "Your logits are off by one. Those at position t predict token t + 1.": loss(shift=0),
        "Your loss includes the prompt.": loss([(ids, [True] * len(ids)) for ids, _ in ROWS]),
        "Your loss includes the padding.": loss(
            [ROWS[0], (ROWS[1][0] + [0] * 4, ROWS[1][1] + [True] * 4)]
        ),
        "Your loss includes the prompt and the padding.": loss(
            [(ids + [0] * (7 - len(ids)), [True] * 7) for ids, _ in ROWS]
        ),
        "You took a mean for each row first. Take one mean over all tokens.": loss(by_row=True),
    }
    optimizer.expect(2, loss(), mistakes)
    expect(first, before, "the loss that you return")
    require(isinstance(first, float), "Return the loss as a plain float: loss.item().")


def test_two_steps(train_sft):
    require(min(expect_short_run(train_sft, "train_sft")) > 0, "Give `log` the step's loss.")


@trains
def test_it_follows_instructions(train_sft):
    expect_to_learn(train_sft, "train_sft")
