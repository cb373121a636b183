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
    raise NotImplementedError  # Replace this line with your code.


def split_by_tokens(rows: list[Row], budget: int) -> list[list[int]]:
    """Stage 2. Split the rows' indices into micro-batches. Fill each with the shortest rows left.

    A micro-batch, once padded, has at most `budget` tokens. A longer row gets one of its own.
    """
    raise NotImplementedError  # Replace this line with your code.


def accumulate_update(
    model: Any, optimizer: torch.optim.Optimizer, rows: list[Row], advantages: Tensor, budget: int
) -> None:
    """Stage 3. Take the step of `grpo_update` with one epoch, a micro-batch at a time.

    Call `backward` for each micro-batch, which frees its memory. Clip the gradient's norm at 1.
    """
    raise NotImplementedError  # Replace this line with your code.


def train_dapo(
    model: Any, tokenizer: Any, tasks: list[Task], reward: Reward, log: Log, steps: int = 16
) -> None:
    """Stage 4. Train as `train_grpo` does, on 8 useful groups, with a budget of 1,024 tokens.

    Give `log` the mean reward of all that a step sampled. With no useful group, do not update.
    """
    raise NotImplementedError  # Replace this line with your code.
