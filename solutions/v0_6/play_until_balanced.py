"""Exercise play_until_balanced, from notebooks/v0_6_4_dynamic_sampling.ipynb.

Check it:  pytest labs/v0_6 -k play_until_balanced
Stuck?     agentrl-lab hint play_until_balanced
"""

from collections.abc import Callable

from agentrl_lab.data.tasks import Task
from agentrl_lab.rollout.trajectory import Episode


def play_until_balanced(
    tasks: list[Task],
    play: Callable[[list[Task]], list[list[Episode]]],
    keep: int,
    max_rounds: int,
    threshold: float,
) -> list[list[Episode]]:
    """Balanced sampling: in each round, every unfinished task gets another group of episodes.

    An episode is a success if its `reward` is above `threshold`, and otherwise a failure. A task is
    finished once all its rounds together hold at least `keep / 2` of each.

    Args:
        tasks: two of them may be equal, and still count as two. Leave the list unchanged.
        play: takes a list of the round's unfinished tasks, in order, and returns a group for each.
            Call it once a round, and never with an empty list.
        keep: an even number, at least 2.
        max_rounds: the most calls to `play`, at least 1.

    Returns:
        For each task, in order, a list of all its episodes in the order played.
    """
    pools: list[list[Episode]] = [[] for _ in tasks]

    def is_finished(pool: list[Episode]) -> bool:
        successes = sum(episode.reward > threshold for episode in pool)
        return min(successes, len(pool) - successes) >= keep // 2

    for _ in range(max_rounds):
        if unfinished := [n for n, pool in enumerate(pools) if not is_finished(pool)]:
            for n, group in zip(unfinished, play([tasks[n] for n in unfinished]), strict=True):
                pools[n] += group
    return pools
