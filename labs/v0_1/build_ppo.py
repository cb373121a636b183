"""PPO: play, judge each action with a critic, and update several times. It must solve CartPole.

A batch is a dict of tensors, each with a row for every step. None of them carries a gradient.

This build is from notebooks/v0_1_9_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_1 -k build_ppo
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

from collections.abc import Callable

import gymnasium as gym
import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.optim import Adam, Optimizer

from agentrl_lab.algos.advantages import gae, whiten
from agentrl_lab.algos.losses import clipped_policy_loss

Batch = dict[str, Tensor]
FIELDS = "observation action log_prob reward next_observation terminated truncated".split()


def collect_steps(env: gym.Env, actor: nn.Module, count: int) -> Batch:
    """Stage 1. Play whole episodes until there are `count` steps or more. Return their `FIELDS`.

    `actor` gives logits to sample from. Rewards are float32, and the two kinds of end are bool.
    """
    raise NotImplementedError  # Replace this line with your code.


def add_advantages(batch: Batch, critic: nn.Module, gamma: float, lam: float) -> Batch:
    """Stage 2. Return the batch with two more fields, each (steps,). `critic` gives (steps, 1).

    `advantage` is from `gae`, not whitened. `return`, the critic's target, is advantage + value.
    """
    raise NotImplementedError  # Replace this line with your code.


def ppo_epochs(
    actor: nn.Module, critic: nn.Module, optimizer: Optimizer, batch: Batch, epochs: int, size: int
) -> None:
    """Stage 3. In each epoch, shuffle the batch, and take a step on each minibatch of `size` rows.

    loss = mean(clipped policy loss) + 0.5 × mean((value - return)²)

    Clip at 0.2 on both sides, and whiten each minibatch's advantages.
    """
    raise NotImplementedError  # Replace this line with your code.


def train_ppo(env: gym.Env, log: Callable[[float], None], steps: int = 40) -> nn.Module:
    """Stage 4. Make an actor and a critic, each with 64 tanh units. Train, and return the actor.

    In each step collect 1,000 steps of play, and update for 4 epochs in minibatches of 256, with
    γ = 0.98 and λ = 0.9. Give `log` the mean total reward of an episode. Use one Adam for both
    networks, with a learning rate that falls in a straight line from 0.01 towards 0.
    """
    raise NotImplementedError  # Replace this line with your code.
