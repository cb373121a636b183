"""Exercise gae, from notebooks/v0_1_6_gae.ipynb.

Check it:  pytest labs/v0_1 -k gae
Stuck?     agentrl-lab hint gae
"""

import torch
from torch import Tensor


def gae(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """Generalised advantage estimation over consecutive steps that may hold several episodes.

        δ_t = r_t + γ V(s_{t+1}) - V(s_t)
        A_t = δ_t + γ λ A_{t+1}

    A terminated step has no V(s_{t+1}). A truncated one keeps it: only a time limit stopped it.
    After either, the next row is another episode, so A_{t+1} is not carried back. Beyond the last
    row, A is 0.

    Args:
        rewards: (steps, envs). Each column is its own environment. Change none of the inputs.
        values: (steps, envs), V of the state that each step started from.
        next_values: (steps, envs), V of the state that each step led to.
        terminated: (steps, envs) bool, true where the episode reached a real end.
        truncated: (steps, envs) bool, true where a time limit cut it short.
        gamma: the discount γ.
        lam: λ. 0 gives the one-step TD error; 1 gives the return minus the value.

    Returns:
        The advantages, (steps, envs), not whitened.
    """
    td_errors = rewards + gamma * next_values * ~terminated - values
    continues = ~(terminated | truncated)
    advantages = torch.zeros_like(td_errors)
    later = torch.zeros_like(td_errors[0])
    for step in reversed(range(len(rewards))):
        later = td_errors[step] + gamma * lam * continues[step] * later
        advantages[step] = later
    return advantages
