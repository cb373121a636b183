"""Exercise categorical_kl, from notebooks/v0_1_7_trust_regions.ipynb.

Check it:  pytest labs/v0_1 -k categorical_kl
Stuck?     agentrl-lab hint categorical_kl
"""

import torch
from torch import Tensor


def categorical_kl(old_probs: Tensor, new_probs: Tensor) -> Tensor:
    """KL(old ‖ new) = Σ old × log(old / new) over the actions, with the natural logarithm.

    An action whose old probability is 0 adds 0, whatever its new one is. An action for which only
    the new probability is 0 makes the result infinite. No gradient is needed.

    Args:
        old_probs: (..., actions), probabilities that sum to 1 along the last axis.
        new_probs: the same shape. Change neither input.

    Returns:
        (...), one divergence for each pair of distributions.
    """
    log_ratios = old_probs.log() - new_probs.log()
    terms = torch.where(old_probs > 0, old_probs * log_ratios, 0.0)
    return terms.sum(dim=-1)
