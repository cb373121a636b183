"""Exercise token_rewards, from notebooks/v0_3_2_rlhf.ipynb.

Check it:  pytest labs/v0_3 -k token_rewards
Stuck?     agentrl-lab hint token_rewards
"""

import torch
from torch import Tensor


def token_rewards(rewards: Tensor, kl: Tensor, mask: Tensor, kl_coef: float) -> Tensor:
    """Charge every action `kl_coef` times its KL, and pay each row's reward at its last action.

    Args:
        rewards: (rows,), one for each whole sequence. Change none of the inputs.
        kl: (rows, tokens). It may hold any finite number where `mask` is false.
        mask: (rows, tokens) bool, true where the model wrote the token. Every row has a true.
            Falses may come before them (the prompt), between (tool output) and after (padding).
        kl_coef: the price of one nat.

    Returns:
        (rows, tokens), 0 where `mask` is false.
    """
    is_last = mask.cumsum(dim=1) == mask.sum(dim=1, keepdim=True)
    return mask * (is_last * rewards[:, None] - kl_coef * kl)
