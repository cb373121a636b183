"""Spend samples where they teach something: on groups whose rewards differ.

Dynamic filtering (DAPO, Yu et al., 2025) draws new prompts. Adaptive balanced sampling (after
Reinforce-Ada, Xiong et al., 2025) draws more episodes of the same prompts. That paper takes its
baseline from all that were drawn. Here it comes from those that are kept.
"""

from collections.abc import Callable

from agentrl_lab.data.tasks import Task
from agentrl_lab.exercise import exercise
from agentrl_lab.rollout.trajectory import Episode

Groups = list[list[Episode]]
NewTasks = Callable[[], list[Task]]
Play = Callable[[list[Task]], Groups]
Selection = Callable[[NewTasks, Play], Groups]


def dynamic_filter(count: int, max_rounds: int = 4) -> Selection:
    return lambda new_tasks, play: fill_batch(lambda: play(new_tasks()), count, max_rounds)


def balanced_sampling(keep: int = 4, max_rounds: int = 4, threshold: float = 0.5) -> Selection:
    def select(new_tasks: NewTasks, play: Play) -> Groups:
        pools = play_until_balanced(new_tasks(), play, keep, max_rounds, threshold)
        return [choose_balanced(pool, keep, threshold) for pool in pools]

    return select


@exercise("v0_6")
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


@exercise("v0_6")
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


@exercise("v0_6")
def choose_balanced(pool: list[Episode], keep: int, threshold: float) -> list[Episode]:
    """Keep `keep` of one task's episodes: half successes and half failures, as nearly as can be.

    A success has a `reward` above `threshold`. If there are too few of one kind, take more of the
    other. If the pool has fewer than `keep`, all are kept. Of each kind take the earliest, since
    choosing by reward would add a bias of its own.

    Args:
        pool: in the order played. Leave it unchanged.
        keep: an even number, at least 2.

    Returns:
        The kept successes and then the kept failures, each in the pool's order.
    """
    successes = [episode for episode in pool if episode.reward > threshold]
    failures = [episode for episode in pool if episode.reward <= threshold]
    successes = successes[: max(keep // 2, keep - len(failures))]
    return successes + failures[: keep - len(successes)]
