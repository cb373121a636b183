"""Exercise fill_batch, from notebooks/v0_6_4_dynamic_sampling.ipynb.

Check it:  pytest labs/v0_6 -k fill_batch
Stuck?     agentrl-lab hint fill_batch
"""

from collections.abc import Callable

from agentrl_lab.rollout.trajectory import Episode


def fill_batch(
    draw: Callable[[], list[list[Episode]]], count: int, max_rounds: int
) -> list[list[Episode]]:
    """Dynamic filtering: draw groups until `count` of them have a signal, or the rounds run out.

    A group has a signal if its episodes' `reward`s are not all exactly equal. An empty one has
    none. Drawing is costly, so draw no more often than you must.

    Args:
        draw: each call is one round. It plays new prompts, and returns a group for each.
        count: at least 1.
        max_rounds: the most calls to `draw`, at least 1.

    Returns:
        The first `count` groups with a signal, in the order drawn. There may be fewer, or none.
    """
    groups: list[list[Episode]] = []
    for _ in range(max_rounds):
        groups += [group for group in draw() if len({episode.reward for episode in group}) > 1]
        if len(groups) >= count:
            break
    return groups[:count]
