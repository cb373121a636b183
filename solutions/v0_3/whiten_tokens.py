"""Exercise whiten_tokens, from notebooks/v0_3_2_rlhf.ipynb.

Check it:  pytest labs/v0_3 -k whiten_tokens
Stuck?     agentrl-lab hint whiten_tokens
"""

import torch
from torch import Tensor

from agentrl_lab.algos.advantages import whiten


def whiten_tokens(values: Tensor, mask: Tensor) -> Tensor:
    """Whiten the actions of a whole batch together, as `whiten` does a list of them.

    So the deviation is the population's (divide by n), and equal values give exact zeros.

    Args:
        values: (rows, tokens). Leave it unchanged.
        mask: (rows, tokens) bool, with at least one true. Only these values count.

    Returns:
        (rows, tokens), 0 where `mask` is false.
    """
    return torch.zeros_like(values).masked_scatter(mask, whiten(values[mask]))
