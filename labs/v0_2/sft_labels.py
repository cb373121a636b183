"""Exercise sft_labels, from notebooks/v0_2_2_sft.ipynb.

Check it:  pytest labs/v0_2 -k sft_labels
Stuck?     agentrl-lab hint sft_labels
"""

import torch
from torch import Tensor

from agentrl_lab.algos.supervised import IGNORE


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
    raise NotImplementedError  # Replace this line with your code.
