"""Exercise reinforce_loss, from notebooks/v0_1_4_policy_gradients.ipynb.

Check it:  pytest labs/v0_1 -k reinforce_loss
Stuck?     agentrl-lab hint reinforce_loss
"""

import torch
from torch import Tensor


def reinforce_loss(log_probs: Tensor, weights: Tensor) -> Tensor:
    """A loss whose gradient is minus the policy gradient: -mean(weight × log π(a | s)).

    Args:
        log_probs: (n,), log π of each action taken.
        weights: (n,), each action's return or advantage. They are constants: no gradient may
            flow into them, even if they carry one.

    Returns:
        A scalar tensor.
    """
    raise NotImplementedError  # Replace this line with your code.
