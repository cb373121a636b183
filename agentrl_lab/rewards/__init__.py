"""Turning replies into numbers: answer grading and reward functions."""

from agentrl_lab.rewards import gym, shaping  # noqa: F401  (importing registers their rewards)
from agentrl_lab.rewards.answers import grade_answer
from agentrl_lab.rewards.protocol import Attempt, NoReward, Reward
from agentrl_lab.rewards.registry import answer, calls, register_reward
from agentrl_lab.rewards.text import em, f1

__all__ = [
    "Attempt",
    "NoReward",
    "Reward",
    "answer",
    "calls",
    "em",
    "f1",
    "grade_answer",
    "register_reward",
]
