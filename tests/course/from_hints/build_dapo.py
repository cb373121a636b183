"""GRPO for a long run, after DAPO: replace idle groups, and fit a large batch into little memory.

The goal is to get over 90% of the held-out sums right. Every group here has `SIZE` rows.

This build is from notebooks/v0_6_6_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_6 -k build_dapo
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.minimal.dpo import written_log_probs
from agentrl_lab.minimal.grpo import Reward, Task, row_advantages, sample_groups
from agentrl_lab.minimal.sft import Row, pad_rows

SIZE = 8
Log = Callable[[float], None]


def sample_useful_groups(
    model: Any, tokenizer: Any, tasks: list[Task], reward: Reward, wanted: int
) -> tuple[list[Row], list[float], float]:
    """Stage 1. Return the rows and rewards of up to `wanted` groups whose rewards differ.

    In each of at most 4 rounds, sample a group for as many random tasks as groups are still
    missing. Also return the mean reward of all that you sampled, kept or not.
    """
    kept_rows, kept_rewards, all_rewards = [], [], []
    for _ in range(4):
        missing = wanted - len(kept_rows) // SIZE
        if missing == 0:
            break
        rows, rewards = sample_groups(model, tokenizer, random.sample(tasks, missing), reward, SIZE)
        all_rewards += rewards
        for start in range(0, len(rows), SIZE):
            group = rewards[start : start + SIZE]
            if min(group) < max(group):
                kept_rows += rows[start : start + SIZE]
                kept_rewards += group
    return kept_rows, kept_rewards, sum(all_rewards) / len(all_rewards)


def split_by_tokens(rows: list[Row], budget: int) -> list[list[int]]:
    """Stage 2. Split the rows' indices into micro-batches. Fill each with the shortest rows left.

    A micro-batch, once padded, has at most `budget` tokens. A longer row gets one of its own.
    """
    parts = []
    for number in sorted(range(len(rows)), key=lambda n: len(rows[n][0])):
        if not parts or (len(parts[-1]) + 1) * len(rows[number][0]) > budget:
            parts.append([])
        parts[-1].append(number)
    return parts


def accumulate_update(
    model: Any, optimizer: torch.optim.Optimizer, rows: list[Row], advantages: Tensor, budget: int
) -> None:
    """Stage 3. Take the step of `grpo_update` with one epoch, a micro-batch at a time.

    Call `backward` for each micro-batch, which frees its memory. Clip the gradient's norm at 1.
    """
    n_written = sum(sum(written) for _, written in rows)
    optimizer.zero_grad()
    for part in split_by_tokens(rows, budget):
        ids, attention, written = pad_rows([rows[number] for number in part])
        log_probs = written_log_probs(model, ids, attention, written)
        loss = -(log_probs * advantages[part, None]).sum() / n_written
        loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()


def train_dapo(
    model: Any, tokenizer: Any, tasks: list[Task], reward: Reward, log: Log, steps: int = 16
) -> None:
    """Stage 4. Train as `train_grpo` does, on 8 useful groups, with a budget of 1,024 tokens.

    Give `log` the mean reward of all that a step sampled. With no useful group, do not update.
    """
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    for _ in range(steps):
        rows, rewards, mean = sample_useful_groups(model, tokenizer, tasks, reward, 8)
        if rows:
            accumulate_update(model, optimizer, rows, row_advantages(rewards, SIZE), 1024)
        log(mean)
