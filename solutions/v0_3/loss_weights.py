"""Exercise loss_weights, from notebooks/v0_3_5_grpo.ipynb.

Check it:  pytest labs/v0_3 -k loss_weights
Stuck?     agentrl-lab hint loss_weights
"""

import torch
from torch import Tensor

from agentrl_lab.algos.tokens import Reduction


def loss_weights(mask: Tensor, reduction: Reduction) -> Tensor:
    """Weights w such that the batch's loss is sum(w × token losses).

    Compute them once, for the whole batch. If a large batch is later split into parts to save
    memory, the parts' losses still add up to the same total.

    Args:
        mask: (rows, tokens) bool, true on actions. Every row has at least one.
        reduction: "token_mean" is the mean over all the batch's actions. "sequence_mean" takes
            the mean over each row's actions, and then the mean over the rows.

    Returns:
        (rows, tokens) float32 that add up to 1, and are 0 where `mask` is false.
    """
    if reduction == "token_mean":
        return mask / mask.sum()
    return mask / mask.sum(dim=1, keepdim=True) / len(mask)
