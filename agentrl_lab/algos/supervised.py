"""Supervised fine-tuning: make the tokens that an assistant wrote more likely."""

import torch
from torch import Tensor

from agentrl_lab.exercise import exercise

IGNORE = -100


@exercise("v0_2")
def sft_labels(ids: Tensor, attention: Tensor, assistant: Tensor) -> Tensor:
    """Each token's own id where it is to be learned, and IGNORE (-100) elsewhere.

    A token is learned if the assistant wrote it and it is not padding. The padding may have any
    id, even the end token's. Do not shift anything: the loss does that.

    Args:
        ids: (rows, tokens). Change none of the inputs.
        attention: (rows, tokens) bool, false on padding.
        assistant: (rows, tokens) bool, true on the assistant's tokens. It may be true on padding.

    Returns:
        (rows, tokens) integers (`torch.long`).
    """
    return torch.where(attention & assistant, ids, IGNORE)


@exercise("v0_2")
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
