"""Exercise clipped_value_loss, from notebooks/v0_3_2_rlhf.ipynb.

Check it:  pytest labs/v0_3 -k clipped_value_loss
Stuck?     agentrl-lab hint clipped_value_loss
"""

import torch
from torch import Tensor


def clipped_value_loss(values: Tensor, old_values: Tensor, returns: Tensor, clip: float) -> Tensor:
    """The critic's loss for each action, with nothing to gain from moving further than `clip`.

        clipped = the value, limited to within `clip` of the old value
        loss = ½ max((value - return)², (clipped - return)²)

    Args:
        values: any shape, from the critic being trained. The result must keep its gradient.
        old_values: the same shape, what it said before this step. It carries no gradient.
        returns: the same shape, its targets. It carries no gradient.
        clip: a distance, in units of reward.

    Returns:
        The same shape, not averaged.
    """
    raise NotImplementedError  # Replace this line with your code.
