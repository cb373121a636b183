"""Exercise divide_by_length, from notebooks/v0_5_8_werewolf.ipynb.

Check it:  pytest labs/v0_5 -k divide_by_length
Stuck?     agentrl-lab hint divide_by_length
"""

import torch
from torch import Tensor


def divide_by_length(advantages: Tensor, n_replies: Tensor) -> Tensor:
    """Share an episode's advantage among its replies, so a long game weighs no more than a short.

    Args:
        advantages: (replies,), episode after episode. They may differ within an episode. Change
            no input.
        n_replies: (episodes,) integers that add up to `replies`. Some may be 0.

    Returns:
        (replies,), each divided by the number of replies in its own episode.
    """
    return advantages / n_replies.repeat_interleave(n_replies)
