"""Figures from episodes. One that was dropped or never played is counted, and is in no mean."""

import statistics
from collections.abc import Collection, Sequence

from agentrl_lab.algos.passes import pass_at_k
from agentrl_lab.envs.protocol import with_ratios
from agentrl_lab.errors import UserError
from agentrl_lab.rollout.trajectory import Episode


def summarise(episodes: Sequence[Episode]) -> dict[str, float]:
    """Means over the usable episodes. A score that one never logged is 0 there."""
    kept = [episode for episode in episodes if episode.is_usable]
    dropped = sum(episode.end == "dropped" for episode in episodes)
    lost = {"dropped": dropped, "unplayed": len(episodes) - len(kept) - dropped}
    shares = {name: count / len(episodes) for name, count in lost.items() if count}
    if not kept:
        return shares
    names = sorted({name for episode in kept for name in episode.scores})
    columns: dict[str, list[float]] = {n: [e.scores.get(n, 0.0) for e in kept] for n in names}
    columns |= {
        "reward": [e.reward for e in kept],
        "length": [e.n_actions for e in kept],
        "truncated": [e.truncated for e in kept],
        "turn_limit": [e.end == "turn_limit" for e in kept],
        "context_limit": [e.end == "context_limit" for e in kept],
    }
    if any(len(episode.rewards) > 1 for episode in kept):
        columns["turns"] = [len(e.rewards) for e in kept]
    for seat in sorted({seat for episode in kept for seat in episode.seat_rewards}):
        columns[f"seat_reward/{seat}"] = [
            sum(e.rewards_of(seat)) for e in kept if seat in e.all_seats
        ]
    return with_ratios({name: sum(c) / len(c) for name, c in columns.items()}) | shares


def summarise_sources(
    episodes: Sequence[Episode],
    samples: int,
    *,
    passes: bool = False,
    watched: Collection[str] = (),
) -> dict[str, float]:
    """The figures of all episodes together, and with several sources, of each apart.

    Each task has `samples` episodes in a row. `passes` adds pass@k. The sources in `watched` have
    only their own figures.
    """

    def figures(some: Sequence[Episode]) -> dict[str, float]:
        return summarise(some) | (pass_rates(by_task(some, samples), samples) if passes else {})

    apart, together = {}, figures([e for e in episodes if e.task.data_source not in watched])
    for name in filter(None, dict.fromkeys(episode.task.data_source for episode in episodes)):
        own = [episode for episode in episodes if episode.task.data_source == name]
        apart[name] = figures(own) | {"n": sum(map(bool, by_task(own, samples)))}
    # A score that only some sources log would count as 0 for the others.
    logged = [each for name, each in apart.items() if each["n"] and name not in watched]
    partial = {key for e in episodes for key in e.scores if not all(key in f for f in logged)}
    partial |= {key for key in together if "accuracy" in partial and key.startswith("pass@")}
    together = {key: value for key, value in together.items() if key not in partial}
    return together | {f"{name}/{k}": v for name, each in apart.items() for k, v in each.items()}


def by_task(episodes: Sequence[Episode], samples: int) -> list[list[Episode]]:
    """The usable ones among each task's `samples` consecutive episodes."""
    groups = (episodes[start : start + samples] for start in range(0, len(episodes), samples))
    return [[episode for episode in group if episode.is_usable] for group in groups]


def pass_rates(groups: Sequence[Sequence[Episode]], samples: int) -> dict[str, float]:
    """pass@k for k = 1, 2, 4, … and `samples`, over the tasks that have at least k episodes.

    Only `accuracy` says that a task was solved. A reward may be no more than a bonus for format.
    """
    if not any("accuracy" in episode.scores for group in groups for episode in group):
        return {}
    counts = [(len(g), sum(e.scores.get("accuracy", 0) > 0 for e in g)) for g in groups]
    rates = {}
    for k in sorted({samples, *(2**power for power in range(samples.bit_length()))}):
        if chances := [pass_at_k(n, solved, k) for n, solved in counts if n >= k]:
            rates[f"pass@{k}"] = statistics.fmean(chances)
    return rates if samples > 1 else {}


def require_some(episodes: Sequence[Episode]) -> None:
    """Say why, if none of the episodes is usable."""
    if any(episode.is_usable for episode in episodes):
        return
    if dropped := [episode for episode in episodes if episode.end == "dropped"]:
        cause = dropped[0].log[-1]["text"] if dropped[0].log else "It gave no reason."
        raise UserError(
            f"The environment or the reward dropped all {len(dropped)} episodes. {cause}"
        )
    cause = "The environment asked no seat."
    if episodes[0].end == "context_limit":
        cause = (
            "The prompt leaves no room for a reply. Raise rollout.max_context, "
            "or lower max_new_tokens."
        )
    raise UserError(
        f"The model got no turn in any of {len(episodes)} episodes, for example on "
        f"{episodes[0].task.source}. {cause}"
    )
