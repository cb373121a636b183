"""An environment and a policy so simple that a graded test knows every step in advance."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from agentrl_lab.course.grading import Mistake


class Corridor(gym.Env):
    """The observation counts the steps so far, and step n pays n. It keeps the actions."""

    observation_space, action_space = gym.spaces.Box(0, np.inf, (1,)), gym.spaces.Discrete(2)

    def __init__(self, length: int, truncates: bool = False) -> None:
        self.length, self.truncates, self.at = length, truncates, length
        self.actions: list[int] = []

    def reset(self, **_: Any) -> tuple[np.ndarray, dict]:
        self.at = 0
        return np.zeros(1, dtype=np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self.at == self.length:
            raise Mistake(
                "You took a step outside an episode. Reset first, and stop when the episode is "
                "terminated or truncated."
            )
        self.actions.append(int(action))
        self.at += 1
        over, observation = self.at == self.length, np.array([self.at], dtype=np.float32)
        return observation, float(self.at), over and not self.truncates, over and self.truncates, {}


def constant_policy(chance: float) -> nn.Module:
    """It takes action 1 with this chance. Its logits are not log-probabilities."""
    policy = nn.Linear(1, 2)
    nn.init.zeros_(policy.weight)
    policy.bias.data = torch.tensor([1 - chance, chance]).log() + 3
    return policy
