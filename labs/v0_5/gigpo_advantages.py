"""Exercise gigpo_advantages, from notebooks/v0_5_4_credit.ipynb.

Check it:  pytest labs/v0_5 -k gigpo_advantages
Stuck?     agentrl-lab hint gigpo_advantages
"""

from collections.abc import Callable

import torch
from torch import Tensor

from agentrl_lab.algos.steps import step_advantages


def gigpo_advantages(
    rewards: list[list[float]],
    states: list[list[str]],
    gamma: float,
    weight: float,
    compare: Callable[[Tensor], Tensor],
) -> Tensor:
    """Each step's advantage: its episode's, plus `weight` times its own from `step_advantages`.

    An episode's advantage compares the plain totals of the episodes, each counted once. A step's
    return is discounted: r_t + gamma × r_(t+1) + gamma² × r_(t+2) + …, within its own episode.

    Args:
        rewards: for each of one task's episodes, the reward of each step. There are two or more
            episodes, each with at least one step.
        states: the state of each of those steps. Change no input.
        compare: as for `step_advantages`.

    Returns:
        (steps,) float32: those of the first episode, then those of the second, and so on.
    """
    raise NotImplementedError  # Replace this line with your code.
