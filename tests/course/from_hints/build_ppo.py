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
    lists = {field: [] for field in FIELDS}
    over = True
    while len(lists["action"]) < count or not over:
        if over:
            observation, _ = env.reset()
        lists["observation"].append(torch.tensor(observation))
        with torch.no_grad():
            distribution = Categorical(logits=actor(torch.tensor(observation)))
            action = distribution.sample()
            log_prob = distribution.log_prob(action)
        observation, reward, terminated, truncated, _ = env.step(int(action))
        lists["action"].append(action)
        lists["log_prob"].append(log_prob)
        lists["reward"].append(reward)
        lists["next_observation"].append(torch.tensor(observation))
        lists["terminated"].append(terminated)
        lists["truncated"].append(truncated)
        over = terminated or truncated
    return {
        "observation": torch.stack(lists["observation"]),
        "action": torch.stack(lists["action"]),
        "log_prob": torch.stack(lists["log_prob"]),
        "reward": torch.tensor(lists["reward"], dtype=torch.float32),
        "next_observation": torch.stack(lists["next_observation"]),
        "terminated": torch.tensor(lists["terminated"], dtype=torch.bool),
        "truncated": torch.tensor(lists["truncated"], dtype=torch.bool),
    }


def add_advantages(batch: Batch, critic: nn.Module, gamma: float, lam: float) -> Batch:
    """Stage 2. Return the batch with two more fields, each (steps,). `critic` gives (steps, 1).

    `advantage` is from `gae`, not whitened. `return`, the critic's target, is advantage + value.
    """
    with torch.no_grad():
        values = critic(batch["observation"])
        next_values = critic(batch["next_observation"])
    advantages = gae(
        batch["reward"][:, None],
        values,
        next_values,
        batch["terminated"][:, None],
        batch["truncated"][:, None],
        gamma,
        lam,
    )
    return {**batch, "advantage": advantages[:, 0], "return": (advantages + values)[:, 0]}


def ppo_epochs(
    actor: nn.Module, critic: nn.Module, optimizer: Optimizer, batch: Batch, epochs: int, size: int
) -> None:
    """Stage 3. In each epoch, shuffle the batch, and take a step on each minibatch of `size` rows.

    loss = mean(clipped policy loss) + 0.5 × mean((value - return)²)

    Clip at 0.2 on both sides, and whiten each minibatch's advantages.
    """
    for _ in range(epochs):
        for rows in torch.randperm(len(batch["action"])).split(size):
            mini = {field: tensor[rows] for field, tensor in batch.items()}
            log_probs = Categorical(logits=actor(mini["observation"])).log_prob(mini["action"])
            policy_loss = clipped_policy_loss(
                log_probs, mini["log_prob"], whiten(mini["advantage"]), 0.2, 0.2
            )
            error = critic(mini["observation"])[:, 0] - mini["return"]
            loss = policy_loss.mean() + 0.5 * (error**2).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def train_ppo(env: gym.Env, log: Callable[[float], None], steps: int = 40) -> nn.Module:
    """Stage 4. Make an actor and a critic, each with 64 tanh units. Train, and return the actor.

    In each step collect 1,000 steps of play, and update for 4 epochs in minibatches of 256, with
    γ = 0.98 and λ = 0.9. Give `log` the mean total reward of an episode. Use one Adam for both
    networks, with a learning rate that falls in a straight line from 0.01 towards 0.
    """
    actor = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
    critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 1))
    optimizer = Adam([*actor.parameters(), *critic.parameters()], lr=0.01)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
        batch = collect_steps(env, actor, 1000)
        batch = add_advantages(batch, critic, gamma=0.98, lam=0.9)
        ppo_epochs(actor, critic, optimizer, batch, epochs=4, size=256)
        episodes = (batch["terminated"] | batch["truncated"]).sum()
        log(batch["reward"].sum() / episodes)
    return actor
