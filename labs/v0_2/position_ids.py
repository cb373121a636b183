"""Exercise position_ids, from notebooks/v0_2_1_language_models.ipynb.

Check it:  pytest labs/v0_2 -k position_ids
Stuck?     agentrl-lab hint position_ids
"""

import torch
from torch import Tensor


def position_ids(attention: Tensor) -> Tensor:
    """Number each row's real tokens 0, 1, 2, …, so that padding does not shift them.

    Args:
        attention: (rows, tokens), bool or 0 and 1. It is false on padding, which may be on either
            side or both. Leave it unchanged.

    Returns:
        (rows, tokens) integers (`torch.long`). Padding may get any position from 0 to tokens - 1.
    """
    raise NotImplementedError  # Replace this line with your code.
