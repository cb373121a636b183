"""Exercise sequence_log_ratios, from notebooks/v0_6_2_gspo.ipynb.

Check it:  pytest labs/v0_6 -k sequence_log_ratios
Stuck?     agentrl-lab hint sequence_log_ratios
"""

import torch
from torch import Tensor


def sequence_log_ratios(log_probs: Tensor, old_log_probs: Tensor, mask: Tensor) -> Tensor:
    """The logarithm of GSPO's ratio: each row's mean of log π - log π_old over its actions.

    Args:
        log_probs: (rows, tokens). The result must keep their gradient. Change no input.
        old_log_probs: (rows, tokens).
        mask: (rows, tokens) bool, true on actions. Every row has one. Where it is false, the
            log-probabilities may be any finite numbers.

    Returns:
        (rows,).
    """
    return ((log_probs - old_log_probs) * mask).sum(dim=1) / mask.sum(dim=1)
