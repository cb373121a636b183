"""Exercise whiten, from notebooks/v0_1_5_baselines.ipynb.

Check it:  pytest labs/v0_1 -k whiten
Stuck?     agentrl-lab hint whiten
"""

import torch
from torch import Tensor


def whiten(values: Tensor) -> Tensor:
    """Shift and scale a batch to mean 0 and standard deviation 1.

    Use the population deviation (divide by n, not n - 1). If all the values are equal, or there
    is only one, none is better than another: return exact zeros, not NaN or rounding noise.

    Args:
        values: (n,), with n at least 1. Leave it unchanged.

    Returns:
        (n,).
    """
    if values.max() == values.min():
        return torch.zeros_like(values)
    return (values - values.mean()) / (values.std(correction=0) + 1e-8)
