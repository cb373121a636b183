"""Exercise sft_loss, from notebooks/v0_2_2_sft.ipynb.

Check it:  pytest labs/v0_2 -k sft_loss
Stuck?     agentrl-lab hint sft_loss
"""

import torch
from torch import Tensor

from agentrl_lab.algos.supervised import IGNORE


def sft_loss(logits: Tensor, labels: Tensor, n_tokens: int) -> Tensor:
    """One micro-batch's share of the mean negative log-probability of the labels.

    The logits at position t predict the label at position t + 1. So the first label is never
    predicted, and the last logits are never used.

    Args:
        logits: (rows, tokens, vocabulary). Change none of the inputs.
        labels: (rows, tokens), with IGNORE (-100) where there is nothing to learn.
        n_tokens: how many tokens are learned in the *whole* batch, of which this may be a part.
            Divide by this, and the parts' losses add up to the mean however the batch was cut.

    Returns:
        A scalar tensor, with its gradient. It is 0 if this part holds nothing to learn.
    """
    total = torch.nn.functional.cross_entropy(
        logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten(), ignore_index=IGNORE, reduction="sum"
    )
    return total / n_tokens
