"""REINFORCE: play whole episodes, and make the actions of the better ones more likely.

The goal is to solve CartPole: a mean return of at least 475, out of 500.

This build is from notebooks/v0_1_9_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_1 -k build_reinforce
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

from collections.abc import Callable

import gymnasium as gym
import torch
from torch import Tensor, nn

from agentrl_lab.algos.advantages import whiten
from agentrl_lab.algos.losses import reinforce_loss
from agentrl_lab.algos.returns import discounted_returns

# The observations (steps, inputs), the actions (steps,), and the reward of each step.
Episode = tuple[Tensor, Tensor, list[float]]


def play_episode(env: gym.Env, policy: nn.Module) -> Episode:
    """Stage 1. Reset `env`, and play until the episode is terminated or truncated.

    `policy` maps observations (..., inputs) to logits (..., actions). Sample each action from their
    softmax. Each observation that you keep is the one in which that step's action was chosen.
    """
    raise NotImplementedError  # Replace this line with your code.


def reinforce_update(
    policy: nn.Module, optimizer: torch.optim.Optimizer, episodes: list[Episode], gamma: float
) -> None:
    """Stage 2. Take one optimiser step on `reinforce_loss`, over all the steps of these episodes.

    An action's weight is the discounted return from its step on, within its own episode. Whiten the
    weights of all episodes together.
    """
    raise NotImplementedError  # Replace this line with your code.


def greedy_return(env: gym.Env, policy: nn.Module, episodes: int) -> float:
    """Stage 3. Measure a policy: the mean total reward of episodes with its likeliest actions."""
    raise NotImplementedError  # Replace this line with your code.


def train_reinforce(
    env: gym.Env, log: Callable[[float], None], steps: int = 80, lr: float = 1e-2
) -> nn.Module:
    """Stage 4. Make a policy for CartPole, train it and return it.

    CartPole has 4 inputs and 2 actions. One hidden layer of 64 tanh units is enough. In each step,
    play 8 episodes, update with γ = 0.99, and give `log` the episodes' mean total reward. Use Adam,
    with a learning rate that falls in a straight line from `lr` towards 0.
    """
    raise NotImplementedError  # Replace this line with your code.
