"""Exercise kl_estimate, from notebooks/v0_3_1_kl.ipynb.

Check it:  pytest labs/v0_3 -k kl_estimate
Stuck?     agentrl-lab hint kl_estimate
"""

import torch
from torch import Tensor

from agentrl_lab.algos.kl import KLEstimator


def kl_estimate(
    log_probs: Tensor, reference_log_probs: Tensor, mask: Tensor, estimator: KLEstimator
) -> Tensor:
    """Estimate KL(policy ‖ reference) from each token that the policy sampled.

    With d = log π - log π_ref:

        k1 = d        k2 = d² / 2        k3 = exp(-d) - 1 + d

    Args:
        log_probs: (rows, tokens), log π. The result must keep its gradient.
        reference_log_probs: (rows, tokens), log π_ref.
        mask: (rows, tokens) bool, true where the model wrote the token. Elsewhere the inputs may
            be any finite numbers, even ones whose exp overflows. The gradient must stay finite.
        estimator: "k1", "k2" or "k3".

    Returns:
        (rows, tokens), 0 where `mask` is false.
    """
    raise NotImplementedError  # Replace this line with your code.
