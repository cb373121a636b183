"""Exercise turn_advantages, from notebooks/v0_5_4_credit.ipynb.

Check it:  pytest labs/v0_5 -k turn_advantages
Stuck?     agentrl-lab hint turn_advantages
"""

from collections.abc import Callable

import torch
from torch import Tensor


def turn_advantages(rewards: list[list[float]], compare: Callable[[Tensor], Tensor]) -> Tensor:
    """Judge each turn by the rewards from that turn on, against the group's other episodes.

    A turn cannot change the rewards before it. Its reward-to-go is the plain sum of its own reward
    and the later ones. All the episodes' rewards-to-go at one turn form one group for `compare`.

    An episode that is over stays in the later groups, with the reward-to-go of its last turn. So if
    only last turns have a reward, every turn gets just its episode's advantage.

    Args:
        rewards: for each of one task's episodes, the reward of each turn. Each has at least one
            turn. Leave it unchanged.
        compare: scores each row's members against each other. It takes and returns a float32
            tensor of shape (groups, episodes).

    Returns:
        (episodes, turns) float32, as wide as the longest episode. Past an episode's end, keep
        what `compare` gave there.
    """
    raise NotImplementedError  # Replace this line with your code.
