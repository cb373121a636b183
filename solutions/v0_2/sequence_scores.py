"""Exercise sequence_scores, from notebooks/v0_2_3_reward_models.ipynb.

Check it:  pytest labs/v0_2 -k sequence_scores
Stuck?     agentrl-lab hint sequence_scores
"""

import torch
from torch import Tensor


def sequence_scores(hidden: Tensor, attention: Tensor, head: torch.nn.Linear) -> Tensor:
    """Score each sequence: apply the value head to the hidden state of its last real token.

    Args:
        hidden: (rows, tokens, width), the model's last layer. The result must keep its gradient.
        attention: (rows, tokens) bool, false on padding, which may be on either side or both.
        head: a linear layer from `width` to 1.

    Returns:
        (rows,), even for one row.
    """
    last = (attention * torch.arange(attention.shape[1], device=hidden.device)).amax(dim=1)
    return head(hidden[torch.arange(len(hidden)), last]).squeeze(-1)
