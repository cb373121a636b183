"""GRPO: sample a group of replies to each question, and reinforce those that beat their group.

The goal is to take the held-out sums from 56% right to over 90%. A task is (question, truth).

This build is from notebooks/v0_3_7_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_3 -k build_grpo
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.algos.groups import group_norm_advantages
from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.lm.logprobs import token_log_probs
from agentrl_lab.minimal.sampler import generate
from agentrl_lab.minimal.sft import Row, pad_rows

Task = tuple[str, str]
Reward = Callable[[str, str], float]  # of a reply's text and the truth


def sample_groups(
    model: Any, tokenizer: Any, tasks: list[Task], reward: Reward, size: int
) -> tuple[list[Row], list[float]]:
    """Stage 1. Sample `size` replies to each task. Return their rows and rewards, group by group.

    The question is the user's message. A reply has at most 56 tokens, at temperature 1. A row holds
    the ids just as they were sampled. `reward` reads the reply alone, without special tokens.
    """
    prompts, truths = [], []
    for question, truth in tasks:
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        prompts += [prompt] * size
        truths += [truth] * size
    replies = generate(model, prompts, 56, tokenizer.eos_token_id)
    rows, rewards = [], []
    for prompt, reply, truth in zip(prompts, replies, truths, strict=True):
        rows.append((prompt + reply, [False] * len(prompt) + [True] * len(reply)))
        rewards.append(reward(tokenizer.decode(reply, skip_special_tokens=True), truth))
    return rows, rewards


def row_advantages(rewards: list[float], size: int) -> Tensor:
    """Stage 2. GRPO's advantage for each row, (rows,). Each `size` rows in turn are a group."""
    return group_norm_advantages(torch.tensor(rewards).view(-1, size)).flatten()


def grpo_update(
    model: Any, optimizer: torch.optim.Optimizer, rows: list[Row], advantages: Tensor, epochs: int
) -> None:
    """Stage 3. Take `epochs` optimiser steps, each on all the rows.

    The loss is the mean of `clipped_policy_loss` over all written tokens, clipped at 0.2 on both
    sides. Each token has its row's advantage. The old policy is the model as it was given.
    """
    ids, attention, written = pad_rows(rows)
    mask = written[:, 1:]
    for epoch in range(epochs):
        logits = model(input_ids=ids, attention_mask=attention, use_cache=False).logits
        log_probs = token_log_probs(logits[:, :-1], ids[:, 1:], 1.0)
        if epoch == 0:
            old_log_probs = log_probs.detach()
        spread = advantages[:, None].expand_as(log_probs)
        losses = clipped_policy_loss(log_probs, old_log_probs, spread, 0.2, 0.2)
        loss = losses[mask].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def train_grpo(
    model: Any,
    tokenizer: Any,
    tasks: list[Task],
    reward: Reward,
    log: Callable[[float], None],
    steps: int = 16,
) -> None:
    """Stage 4. In each step, sample groups of 8 for 8 random tasks, and update for one epoch.

    Use Adam with a learning rate of 1e-4, and give `log` each step's mean reward.
    """
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    for _ in range(steps):
        rows, rewards = sample_groups(model, tokenizer, random.sample(tasks, 8), reward, 8)
        advantages = row_advantages(rewards, 8)
        grpo_update(model, optimizer, rows, advantages, 1)
        log(sum(rewards) / len(rewards))
