"""Exercise token_gae, from notebooks/v0_3_2_rlhf.ipynb.

Check it:  pytest labs/v0_3 -k token_gae
Stuck?     agentrl-lab hint token_gae
"""

import torch
from torch import Tensor


def token_gae(rewards: Tensor, values: Tensor, mask: Tensor, gamma: float, lam: float) -> Tensor:
    """Generalised advantage estimation in which a row is an episode and an action is a token.

        δ_t = r_t + γ V_next - V_t
        A_t = δ_t + γ λ A_next

    "Next" is the row's next *action*. Tokens that the model did not write are skipped as if they
    were not there: no discount passes over them. After the last action, V and A are 0.

    Args:
        rewards: (rows, tokens). Change none of the inputs.
        values: (rows, tokens), the critic's value of the text before each token.
        mask: (rows, tokens) bool, true on actions. Where it is false, `rewards` and `values` may
            hold any finite number.
        gamma: the discount γ.
        lam: λ.

    Returns:
        The advantages, (rows, tokens), not whitened, and 0 where `mask` is false.
    """
    advantages = torch.zeros_like(rewards)
    next_value = next_advantage = torch.zeros_like(rewards[:, 0])
    for t in reversed(range(rewards.shape[1])):
        td_error = rewards[:, t] + gamma * next_value - values[:, t]
        advantages[:, t] = mask[:, t] * (td_error + gamma * lam * next_advantage)
        next_value = torch.where(mask[:, t], values[:, t], next_value)
        next_advantage = torch.where(mask[:, t], advantages[:, t], next_advantage)
    return advantages
