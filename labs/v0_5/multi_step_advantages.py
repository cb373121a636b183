"""Exercise multi_step_advantages, from notebooks/v0_5_8_werewolf.ipynb.

Check it:  pytest labs/v0_5 -k multi_step_advantages
Stuck?     agentrl-lab hint multi_step_advantages
"""

from collections.abc import Callable

import torch
from torch import Tensor


def multi_step_advantages(
    rewards: Tensor, n_replies: Tensor, compare: Callable[[Tensor], Tensor]
) -> Tensor:
    """Multi-step GRPO: every reply of an episode, from any seat, gets that episode's advantage.

    Each episode counts once in the baseline, however many replies it has.

    Args:
        rewards: (episodes,), the total reward of each of one task's episodes. Change no input.
        n_replies: (episodes,) integers, how many replies each has. That may be 0.
        compare: scores each row's members against each other. It takes and returns a tensor of
            shape (groups, episodes).

    Returns:
        (replies,): those of the first episode, then those of the second, and so on.
    """
    raise NotImplementedError  # Replace this line with your code.
