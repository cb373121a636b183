"""Exercise importance_estimate, from notebooks/v0_1_7_trust_regions.ipynb.

Check it:  pytest labs/v0_1 -k importance_estimate
Stuck?     agentrl-lab hint importance_estimate
"""

import torch
from torch import Tensor


def importance_estimate(
    values: Tensor, log_probs: Tensor, old_log_probs: Tensor
) -> tuple[Tensor, Tensor]:
    """Estimate a mean under a new policy from an old policy's samples. With ρ = π / π_old:

        estimate = mean(ρ × value)
        effective sample size = (Σ ρ)² / Σ ρ²

    The size must be right even if every ρ is so small that it rounds to 0. Multiplying all the
    ratios by one number does not change it.

    Args:
        values: (n,), what was measured on each sample. Change no input.
        log_probs: (n,), log π of each sample, all finite. The estimate must keep their gradient.
        old_log_probs: (n,), log π_old of each sample, all finite.

    Returns:
        (estimate, effective sample size), two scalar tensors.
    """
    raise NotImplementedError  # Replace this line with your code.
