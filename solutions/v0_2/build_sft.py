"""Supervised fine-tuning: learn to write the assistant's side of example chats.

The goal is to follow at least 80% of the held-out instructions.

`tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]` gives the ids up
to where the assistant starts to write. `tokenizer.encode(text)` gives those of plain text.

This build is from notebooks/v0_2_4_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_2 -k build_sft
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.algos.supervised import sft_labels, sft_loss
from agentrl_lab.lm.chat import join_turns
from agentrl_lab.messages import Message

# The ids of one conversation, and for each of them whether the assistant wrote it.
Row = tuple[list[int], list[bool]]


def chat_row(tokenizer: Any, chat: list[Message]) -> Row:
    """Stage 1. Turn a chat into a row, which ends with the last reply's end token.

    The assistant writes the words of each of its messages, and then `tokenizer.eos_token_id`. It
    only reads all else, including the header of its own turn.
    """
    contexts, replies, done = [], [], 0
    for number, message in enumerate(chat):
        if message["role"] == "assistant":
            so_far = tokenizer.apply_chat_template(chat[:number], add_generation_prompt=True)
            contexts.append(so_far["input_ids"][done:])
            replies.append(tokenizer.encode(message["content"]))
            done += len(contexts[-1]) + len(replies[-1]) + 1
    return join_turns(contexts, replies, tokenizer.eos_token_id)


def pad_rows(rows: list[Row]) -> tuple[Tensor, Tensor, Tensor]:
    """Stage 2. Pad rows on the right. Return three (rows, tokens) tensors: ids, attention, written.

    The ids are integers, and 0 on padding. The other two are bool, and false on padding.
    """
    width = max(len(ids) for ids, _ in rows)
    ids = torch.zeros(len(rows), width, dtype=torch.long)
    attention = torch.zeros_like(ids, dtype=torch.bool)
    written = torch.zeros_like(attention)
    for number, (tokens, mask) in enumerate(rows):
        ids[number, : len(tokens)] = torch.tensor(tokens)
        attention[number, : len(tokens)] = True
        written[number, : len(tokens)] = torch.tensor(mask)
    return ids, attention, written


def sft_update(model: Any, optimizer: torch.optim.Optimizer, rows: list[Row]) -> float:
    """Stage 3. Take one optimiser step, and return the loss from before it.

    The loss is the mean negative log-probability of all the tokens that the assistant wrote.
    """
    ids, attention, written = pad_rows(rows)
    logits = model(input_ids=ids, attention_mask=attention, use_cache=False).logits
    labels = sft_labels(ids, attention, written)
    loss = sft_loss(logits, labels, int(written.sum()))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def train_sft(
    model: Any,
    tokenizer: Any,
    chats: list[list[Message]],
    log: Callable[[float], None],
    steps: int = 200,
    lr: float = 2e-3,
) -> None:
    """Stage 4. Train the model on 24 random chats in each step, and give `log` each step's loss.

    Use Adam, with a learning rate that falls in a straight line from `lr` towards 0.
    """
    optimizer = torch.optim.Adam(model.parameters(), lr)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * (1 - step / steps)
        rows = [chat_row(tokenizer, chat) for chat in random.sample(chats, 24)]
        log(sft_update(model, optimizer, rows))
