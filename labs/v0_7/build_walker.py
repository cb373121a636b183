"""A language model learns BabyAI by RL, in the environment of `build_babyai.py`.

The goal is to take SmolLM2-135M-Instruct from 35% of unseen rooms to over 60%.

This build is from notebooks/v0_7_2_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_7 -k build_walker
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.algos.groups import group_norm_advantages
from agentrl_lab.algos.steps import step_advantages
from agentrl_lab.lm.logprobs import position_ids
from agentrl_lab.minimal.babyai import Episode, play_rooms

WORDS = [" left", " right", " forward"]  # the moves 0, 1 and 2. Each is one token.


def move_log_probs(model: Any, tokenizer: Any, texts: list[str]) -> Tensor:
    r"""Stage 5. The policy's log-probabilities, (texts, 3), with their gradient.

    The model reads `text + "\nMove:"`, with no chat template. The policy is the softmax over the
    next token's logits for `WORDS` alone. Run the model once, on one row for each different text,
    with `padding_side="left"`. Pass `logits_to_keep=1`, so that it makes only the last logits.
    """
    raise NotImplementedError  # Replace this line with your code.


def move_advantages(group: list[Episode], gamma: float) -> Tensor:
    """Stage 6. An advantage for each move of one room's episodes, (moves,), episode by episode.

    It is the sum of two parts, which both compare with `group_norm_advantages`. One is its
    episode's advantage. The other is `step_advantages` of the texts and the moves' returns. A
    move's return is the episode's reward, times `gamma` for each move that follows it.
    """
    raise NotImplementedError  # Replace this line with your code.


def walker_loss(log_probs: Tensor, moves: list[int], advantages: Tensor, bonus: float) -> Tensor:
    """Stage 7. The mean over moves of -(advantage * log p(move) + bonus * entropy), a scalar.

    `log_probs` is (moves, 3). Keep its gradient, through the entropy too.
    """
    raise NotImplementedError  # Replace this line with your code.


def train_walker(
    model: Any, tokenizer: Any, seeds: list[int], log: Callable[[float], None], steps: int = 24
) -> None:
    """Stage 8. In each step, play 4 random rooms 8 times each, and take one optimiser step.

    Play with no gradient. Use a gamma of 0.8 and a bonus of 0.3. Freeze the input embeddings, and
    clip the gradient's norm at 1. Adam's rate is 1e-5, 2e-5 and 3e-5 in the first three steps, and
    then 4e-5. Give `log` each step's mean reward.
    """
    raise NotImplementedError  # Replace this line with your code.
