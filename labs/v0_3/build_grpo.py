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
    raise NotImplementedError  # Replace this line with your code.


def row_advantages(rewards: list[float], size: int) -> Tensor:
    """Stage 2. GRPO's advantage for each row, (rows,). Each `size` rows in turn are a group."""
    raise NotImplementedError  # Replace this line with your code.


def grpo_update(
    model: Any, optimizer: torch.optim.Optimizer, rows: list[Row], advantages: Tensor, epochs: int
) -> None:
    """Stage 3. Take `epochs` optimiser steps, each on all the rows.

    The loss is the mean of `clipped_policy_loss` over all written tokens, clipped at 0.2 on both
    sides. Each token has its row's advantage. The old policy is the model as it was given.
    """
    raise NotImplementedError  # Replace this line with your code.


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
    raise NotImplementedError  # Replace this line with your code.
