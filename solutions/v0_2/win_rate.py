"""Exercise win_rate, from notebooks/v0_2_3_reward_models.ipynb.

Check it:  pytest labs/v0_2 -k win_rate
Stuck?     agentrl-lab hint win_rate
"""

import torch
from torch import Tensor


def win_rate(first: Tensor, second: Tensor) -> float:
    """The share of pairs in which `first` scores higher, with a tie counting as half a win.

    Given the scores of the chosen and the rejected replies, this is a reward model's accuracy.

    Args:
        first: (pairs,), with at least one pair.
        second: (pairs,).

    Returns:
        A Python float from 0 to 1.
    """
    return ((first > second) + 0.5 * (first == second)).mean().item()
