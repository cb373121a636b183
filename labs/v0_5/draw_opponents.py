"""Exercise draw_opponents, from notebooks/v0_5_9_self_play.ipynb.

Check it:  pytest labs/v0_5 -k draw_opponents
Stuck?     agentrl-lab hint draw_opponents
"""

import random

from agentrl_lab.algos.league import Opponent


def draw_opponents(
    pool: list[Opponent],
    probabilities: list[float],
    n_groups: int,
    group_size: int,
    rng: random.Random,
) -> list[Opponent]:
    """An opponent for every game of a training step.

    Each group draws its opponent independently, and all of its games meet that same opponent.
    Otherwise a game's advantage would measure whom it met, and not how well it was played.

    Args:
        pool: the opponents.
        probabilities: one for each, adding up to 1. Leave both lists unchanged.
        rng: the only source of random numbers, so that a run can be repeated.

    Returns:
        `n_groups × group_size` opponents, group after group.
    """
    raise NotImplementedError  # Replace this line with your code.
