"""From the rewards of a group of many-turn episodes to an advantage for each reply.

`compare` is an estimator's first step, such as `group_norm_advantages`. It takes and returns
(groups, episodes).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from agentrl_lab.exercise import exercise


@exercise("v0_5")
def turn_advantages(rewards: list[list[float]], compare: Callable[[Tensor], Tensor]) -> Tensor:
    """Judge each turn by the rewards from that turn on, against the group's other episodes.

    A turn cannot change the rewards before it. Its reward-to-go is the plain sum of its own reward
    and the later ones. All the episodes' rewards-to-go at one turn form one group for `compare`.

    An episode that is over stays in the later groups, with the reward-to-go of its last turn. So if
    only last turns have a reward, every turn gets just its episode's advantage.

    Args:
        rewards: for each of one task's episodes, the reward of each turn. Each has at least one
            turn. Leave it unchanged.
        compare: scores each row's members against each other. It takes and returns a float32
            tensor of shape (groups, episodes).

    Returns:
        (episodes, turns) float32, as wide as the longest episode. Past an episode's end, keep
        what `compare` gave there.
    """
    longest = max(map(len, rewards))
    returns = [[sum(paid[min(t, len(paid) - 1) :]) for paid in rewards] for t in range(longest)]
    return compare(torch.tensor(returns, dtype=torch.float32)).T


@exercise("v0_5")
def multi_step_advantages(
    rewards: Tensor, n_replies: Tensor, compare: Callable[[Tensor], Tensor]
) -> Tensor:
    """Multi-step GRPO: every reply of an episode, from any seat, gets that episode's advantage.

    Each episode counts once in the baseline, however many replies it has.

    Args:
        rewards: (episodes,), the total reward of each of one task's episodes. Change no input.
        n_replies: (episodes,) integers, how many replies each has. That may be 0.
        compare: scores each row's members against each other. It takes and returns a tensor of
            shape (groups, episodes).

    Returns:
        (replies,): those of the first episode, then those of the second, and so on.
    """
    return compare(rewards[None])[0].repeat_interleave(n_replies)


def divide_by_length(advantages: Tensor, n_replies: Tensor) -> Tensor:
    """Share an episode's advantage among its replies, so a long game weighs no more than a short.

    Args:
        advantages: (replies,), episode after episode. They may differ within an episode. Change
            no input.
        n_replies: (episodes,) integers that add up to `replies`. Some may be 0.

    Returns:
        (replies,), each divided by the number of replies in its own episode.
    """
    return advantages / n_replies.repeat_interleave(n_replies)
