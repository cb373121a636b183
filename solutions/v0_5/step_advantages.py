"""Exercise step_advantages, from notebooks/v0_5_4_credit.ipynb.

Check it:  pytest labs/v0_5 -k step_advantages
Stuck?     agentrl-lab hint step_advantages
"""

from collections.abc import Callable

import torch
from torch import Tensor

from agentrl_lab.algos.steps import group_by_state


def step_advantages(
    states: list[str], returns: Tensor, compare: Callable[[Tensor], Tensor]
) -> Tensor:
    """Compare each step's return with those of the other steps from the same state.

    A state that was met only once has nothing to be compared with. Its step gets 0, and `compare`
    must not be called for it.

    Args:
        states: one for each step, as for `group_by_state`.
        returns: (steps,) float32. Change no input.
        compare: scores each row's members against each other. It takes and returns a tensor of
            shape (groups, members).

    Returns:
        (steps,), in the order of `states`.
    """
    advantages = torch.zeros_like(returns)
    for places in group_by_state(states):
        if len(places) > 1:
            advantages[places] = compare(returns[places][None])[0]
    return advantages
