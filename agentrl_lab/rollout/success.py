"""Whether an episode solved its task."""

from collections.abc import Mapping


def is_solved(scores: Mapping[str, float], reward: float) -> bool:
    """By `accuracy` or `win_rate`. Where neither is logged, by a reward above a half."""
    return scores.get("accuracy", scores.get("win_rate", reward)) > 0.5
