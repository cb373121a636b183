"""Exercise bradley_terry_loss, from notebooks/v0_2_3_reward_models.ipynb.

Check it:  pytest labs/v0_2 -k bradley_terry_loss
Stuck?     agentrl-lab hint bradley_terry_loss
"""

import torch
from torch import Tensor


def bradley_terry_loss(chosen: Tensor, rejected: Tensor) -> Tensor:
    """The negative log-probability of each label, if P(chosen wins) = σ(chosen - rejected).

    It and its gradient must be right at a tie, and for scores that are hundreds apart.

    Args:
        chosen: (pairs,), the scores of the replies that the labels prefer.
        rejected: (pairs,), the scores of the others.

    Returns:
        (pairs,), not averaged.
    """
    raise NotImplementedError  # Replace this line with your code.
