"""Direct preference optimisation: raise the chosen reply of each pair against the rejected one.

The goal is to write a better story than the starting model in at least 70% of the comparisons.

This build is from notebooks/v0_3_7_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_3 -k build_dpo
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

import copy
import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.algos.preferences import dpo_loss, implicit_rewards
from agentrl_lab.lm.logprobs import token_log_probs
from agentrl_lab.messages import Message
from agentrl_lab.minimal.sft import Row, chat_row, pad_rows

Pair = tuple[str, str, str]  # the user's message, the chosen reply, the rejected reply


def pair_rows(tokenizer: Any, pairs: list[Pair]) -> tuple[list[Row], list[Row]]:
    """Stage 1. Return a row for each chosen reply with its prompt, and one for each rejected."""
    raise NotImplementedError  # Replace this line with your code.


def written_log_probs(model: Any, ids: Tensor, attention: Tensor, written: Tensor) -> Tensor:
    """Stage 2. The log-probability of each written token, given the tokens before it.

    The inputs are from `pad_rows`. The result is (rows, tokens) too, lines up with `ids`, is 0
    wherever `written` is false, and keeps its gradient. A row's first token is never written.
    """
    raise NotImplementedError  # Replace this line with your code.


def dpo_update(
    model: Any,
    reference: Any,
    optimizer: torch.optim.Optimizer,
    chosen: list[Row],
    rejected: list[Row],
    beta: float,
) -> float:
    """Stage 3. Take one optimiser step, and return the loss from before it.

        loss = mean over the pairs of dpo_loss  +  the SFT loss of the chosen replies

    Use no label smoothing. The SFT term is a mean over tokens. No gradient may reach `reference`.
    """
    raise NotImplementedError  # Replace this line with your code.


def train_dpo(
    model: Any, tokenizer: Any, pairs: list[Pair], log: Callable[[float], None], steps: int = 120
) -> None:
    """Stage 4. Train on 24 random pairs in each step with β = 0.3, and give `log` each loss.

    The reference is the model as it was given, and never changes. Use Adam, with learning rates
    that fall in a straight line towards 0: from 0.01 for `model.get_input_embeddings().weight`,
    and from 0.001 for all other weights.
    """
    raise NotImplementedError  # Replace this line with your code.
