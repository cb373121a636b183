"""Small rewards that shape a reply: its format, its length and its tool calls."""

import re
from collections.abc import Sequence

from agentrl_lab.exercise import exercise
from agentrl_lab.rewards.protocol import Attempt, Reward
from agentrl_lab.rewards.registry import register_reward
from agentrl_lab.tools.reading import read_calls


@exercise("v0_4")
def formatted_answer(response: str) -> str | None:
    """The x of a reply that keeps to the format `### ANSWER: x ###`, or else None.

    To keep to it, a reply must contain `### ANSWER:` exactly once, in just those letters, and end
    with the `###` that closes it. Anything may come before, and only white space after. The
    opening, x and the closing `###` are on one line, and x is not blank and holds no `#`.

    Returns:
        x without the white space around it, or None.
    """
    _, *stated = response.split("### ANSWER:")
    if len(stated) != 1 or not (match := re.fullmatch(r"([^#\n]*)###\s*", stated[0])):
        return None
    return match[1].strip() or None


@exercise("v0_4")
def verify_integer(response: str, truth: int) -> bool:
    """Whether a reply keeps to the format and states exactly this whole number.

    The x that `formatted_answer` finds must be digits 0 to 9 with perhaps a minus sign before
    them, and nothing else. Leading zeros do no harm. No reply may make this function raise, as
    Python's `int` does for thousands of digits. So return False for any x over 100 characters.
    """
    stated = formatted_answer(response) or ""
    return len(stated) <= 100 and bool(re.fullmatch(r"-?[0-9]+", stated)) and int(stated) == truth


@exercise("v0_6")
def overlong_penalty(n_tokens: int, limit: int, buffer: int) -> float:
    """DAPO's soft limit on length, to be added to the reward.

    It is 0 up to `limit - buffer` tokens, falls in a straight line to -1 at `limit`, and stays -1.

    Args:
        n_tokens: those that the model wrote.
        buffer: from 1 to `limit`.
    """
    return min(0.0, max(-1.0, (limit - buffer - n_tokens) / buffer))


def overlong(limit: int, buffer: int, factor: float = 1.0) -> Reward:
    """That penalty as a part of the reward. An episode at the limit loses `factor`."""

    def score(attempts: Sequence[Attempt]) -> list[dict[str, float]]:
        penalties = (factor * overlong_penalty(each.n_tokens, limit, buffer) for each in attempts)
        return [{"reward": penalty, "reward/overlong": penalty} for penalty in penalties]

    return Reward("overlong", score, reads_text=False)


@register_reward
def format(attempt: Attempt) -> float:
    """1 if the reply ends in one `### ANSWER: x ###`, whatever x is."""
    return formatted_answer(attempt.response) is not None


@register_reward
def length(attempt: Attempt) -> float:
    """The tokens that the model wrote. Give it a negative weight."""
    return attempt.n_tokens


@register_reward
def tool_calls(attempt: Attempt) -> list[float]:
    """The calls made in each turn, failed ones too. Give it a negative weight."""
    return [len(read_calls(reply)) for reply in attempt.replies]


@register_reward
def tool_errors(attempt: Attempt) -> float:
    """The calls that failed. Give it a negative weight."""
    return attempt.scores.get("tool_errors", 0.0)


@register_reward
def strict_integer(attempt: Attempt) -> float:
    """1 for the right whole number in exactly the format, otherwise 0."""
    return verify_integer(attempt.response, int(attempt.task.ground_truth))
