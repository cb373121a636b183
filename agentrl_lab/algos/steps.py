"""Step-level credit with no critic: group-in-group policy optimisation (GiGPO, Feng et al., 2025).

A group's episodes often pass through the same state. What followed there can be compared, just as
GRPO compares whole episodes. `compare` is as in `turns.py`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from agentrl_lab.exercise import exercise


def group_by_state(states: list[str]) -> list[list[int]]:
    """Find the steps that were taken from the same state.

    Args:
        states: what the agent read at each step. Equal texts are one state, in whichever episode
            and at whichever turn. Leave the list unchanged.

    Returns:
        For each distinct state, its places in `states`, rising. The states are in the order in
        which they first appear.
    """
    groups: dict[str, list[int]] = {}
    for place, state in enumerate(states):
        groups.setdefault(state, []).append(place)
    return list(groups.values())


@exercise("v0_5")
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


@exercise("v0_5")
def gigpo_advantages(
    rewards: list[list[float]],
    states: list[list[str]],
    gamma: float,
    weight: float,
    compare: Callable[[Tensor], Tensor],
) -> Tensor:
    """Each step's advantage: its episode's, plus `weight` times its own from `step_advantages`.

    An episode's advantage compares the plain totals of the episodes, each counted once. A step's
    return is discounted: r_t + gamma × r_(t+1) + gamma² × r_(t+2) + …, within its own episode.

    Args:
        rewards: for each of one task's episodes, the reward of each step. There are two or more
            episodes, each with at least one step.
        states: the state of each of those steps. Change no input.
        compare: as for `step_advantages`.

    Returns:
        (steps,) float32: those of the first episode, then those of the second, and so on.
    """
    totals = torch.tensor([[sum(paid) for paid in rewards]], dtype=torch.float32)
    of_episodes = compare(totals)[0].repeat_interleave(torch.tensor([*map(len, rewards)]))
    returns = [
        sum(gamma**later * reward for later, reward in enumerate(paid[t:]))
        for paid in rewards
        for t in range(len(paid))
    ]
    flat = [state for own in states for state in own]
    of_steps = step_advantages(flat, torch.tensor(returns, dtype=torch.float32), compare)
    return of_episodes + weight * of_steps
