"""Exercise top_p_filter, from notebooks/v0_2_1_language_models.ipynb.

Check it:  pytest labs/v0_2 -k top_p_filter
Stuck?     agentrl-lab hint top_p_filter
"""

import torch
from torch import Tensor


def top_p_filter(probs: Tensor, top_p: float) -> Tensor:
    """Keep each row's nucleus: the fewest likeliest tokens that hold at least `top_p` together.

    Args:
        probs: (rows, vocabulary), each row adding up to 1. Leave it unchanged.
        top_p: above 0 and at most 1.

    Returns:
        (rows, vocabulary) in the same order, 0 outside the nucleus, each row adding up to 1 again.
    """
    ranked, order = probs.sort(dim=-1, descending=True)
    # Keep a token while those likelier than it add up to less than top_p.
    ranked = ranked * (ranked.cumsum(dim=-1) - ranked < top_p)
    return torch.zeros_like(probs).scatter(-1, order, ranked / ranked.sum(dim=-1, keepdim=True))
