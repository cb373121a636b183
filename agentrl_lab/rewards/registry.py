"""Reward functions by name."""

from typing import TypeVar

from agentrl_lab.rewards.answers import grade_answer
from agentrl_lab.rewards.function_calls import call_scores, expects_calls
from agentrl_lab.rewards.protocol import Attempt, RewardFunction

Function = TypeVar("Function", bound=RewardFunction)
REWARDS: dict[str, RewardFunction] = {}


def register_reward(function: Function) -> Function:
    """Let configs name this function in `reward`. Use it as a decorator."""
    REWARDS[function.__name__] = function
    return function


@register_reward
def answer(attempt: Attempt) -> float:
    """1 if the episode finished and the last answer stated is the ground truth, otherwise 0."""
    if expects_calls(attempt.task):
        return call_scores(attempt)["accuracy"]
    return float(attempt.finished and grade_answer(attempt.response, attempt.task.ground_truth))


@register_reward
def calls(attempt: Attempt) -> dict[str, float]:
    """From 0 to 1, by how well the calls made match those that the row expects."""
    return call_scores(attempt)
