"""Exercise sequence_masked_weights, from notebooks/v0_6_2_gspo.ipynb.

Check it:  pytest labs/v0_6 -k sequence_masked_weights
Stuck?     agentrl-lab hint sequence_masked_weights
"""

import torch
from torch import Tensor

from agentrl_lab.algos.off_policy import sequence_log_ratios


def sequence_masked_weights(
    trainer: Tensor, sampler: Tensor, mask: Tensor, low: float, high: float
) -> Tensor:
    """Sequence masking: keep or drop whole rows, and leave each token's w as it is.

    A row is kept if the geometric mean of w = π_trainer / π_sampler over its actions is within
    [low, high]. A geometric mean is the exponential of the mean of the logarithms.

    Args:
        trainer: (rows, tokens), the trainer's log-probabilities. They carry no gradient. Change no
            input.
        sampler: the same, as the sampler recorded them.
        mask: (rows, tokens) bool, true on actions. Every row has one. Where it is false, the
            log-probabilities may be any finite numbers. There and in dropped rows, w may overflow.
        low: from 0 to 1.

    Returns:
        (rows, tokens): w on the actions of the kept rows, and 0 everywhere else.
    """
    raise NotImplementedError  # Replace this line with your code.
