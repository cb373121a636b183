"""Exercise clipped_policy_loss, from notebooks/v0_1_8_ppo.ipynb.

Check it:  pytest labs/v0_1 -k clipped_policy_loss
Stuck?     agentrl-lab hint clipped_policy_loss
"""

import torch
from torch import Tensor


def clipped_policy_loss(
    log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip_low: float, clip_high: float
) -> Tensor:
    """PPO's clipped loss for each action, where ratio = π(a | s) / π_old(a | s).

        loss = -min(ratio × A, clip(ratio, 1 - clip_low, 1 + clip_high) × A)

    Args:
        log_probs: any shape, log π under the policy being trained.
        old_log_probs: the same shape, under the policy that acted. It carries no gradient.
        advantages: the same shape. It carries no gradient.
        clip_low: how far the ratio may fall below 1 before it is clipped.
        clip_high: how far it may rise above 1. The PPO paper uses 0.2 for both.

    Returns:
        The same shape, not averaged, so that a caller can leave out some actions.
    """
    raise NotImplementedError  # Replace this line with your code.
