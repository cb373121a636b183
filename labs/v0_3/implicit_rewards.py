"""Exercise implicit_rewards, from notebooks/v0_3_3_dpo.ipynb.

Check it:  pytest labs/v0_3 -k implicit_rewards
Stuck?     agentrl-lab hint implicit_rewards
"""

import torch
from torch import Tensor


def implicit_rewards(
    log_probs: Tensor, reference_log_probs: Tensor, mask: Tensor, beta: float
) -> Tensor:
    """The reward for which this policy would be optimal: β (log π(reply) - log π_ref(reply)).

    Args:
        log_probs: (rows, tokens), log π of each token. The result must keep its gradient.
        reference_log_probs: (rows, tokens), log π_ref of each token.
        mask: (rows, tokens) bool, true on the reply. Elsewhere the inputs may be any finite number.
        beta: β, the weight of the KL penalty.

    Returns:
        (rows,).
    """
    raise NotImplementedError  # Replace this line with your code.
