"""Exercise leave_one_out_advantages, from notebooks/v0_3_4_estimators.ipynb.

Check it:  pytest labs/v0_3 -k leave_one_out_advantages
Stuck?     agentrl-lab hint leave_one_out_advantages
"""

import torch
from torch import Tensor


def leave_one_out_advantages(rewards: Tensor) -> Tensor:
    """Score each sample against the mean of the other samples for its prompt (RLOO).

    Leaving a sample out of its own baseline keeps the gradient unbiased.

    Args:
        rewards: (prompts, samples), with at least two samples. Leave it unchanged.

    Returns:
        (prompts, samples).
    """
    # Comparing with each sample in turn gives exact zeros for equal rewards; a total would not.
    leads = rewards[:, :, None] - rewards[:, None, :]
    return leads.sum(dim=2) / (rewards.shape[1] - 1)
