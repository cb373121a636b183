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
    rows: list[tuple] = []
    done = True
    while len(rows) < count or not done:
        if done:
            observation, _ = env.reset()
        with torch.no_grad():
            log_probs = actor(torch.tensor(observation)).log_softmax(dim=-1)
        action = int(torch.multinomial(log_probs.exp(), 1))
        following, reward, *ends, _ = env.step(action)
        rows.append((observation, action, log_probs[action], float(reward), following, *ends))
        observation, done = following, any(ends)
    columns = [torch.stack([torch.as_tensor(x) for x in each]) for each in zip(*rows, strict=True)]
    return dict(zip(FIELDS, columns, strict=True))


def add_advantages(batch: Batch, critic: nn.Module, gamma: float, lam: float) -> Batch:
    """Stage 2. Return the batch with two more fields, each (steps,). `critic` gives (steps, 1).

    `advantage` is from `gae`, not whitened. `return`, the critic's target, is advantage + value.
    """
    with torch.no_grad():
        values = critic(batch["observation"])
        next_values = critic(batch["next_observation"])
    rewards = batch["reward"][:, None]
    ends = batch["terminated"][:, None], batch["truncated"][:, None]
    advantages = gae(rewards, values, next_values, *ends, gamma, lam)
    return batch | {"advantage": advantages[:, 0], "return": (advantages + values)[:, 0]}


def ppo_epochs(
    actor: nn.Module, critic: nn.Module, optimizer: Optimizer, batch: Batch, epochs: int, size: int
) -> None:
    """Stage 3. In each epoch, shuffle the batch, and take a step on each minibatch of `size` rows.

    loss = mean(clipped policy loss) + 0.5 × mean((value - return)²)

    Clip at 0.2 on both sides, and whiten each minibatch's advantages.
    """
    for _ in range(epochs):
        for rows in torch.randperm(len(batch["action"])).split(size):
            part = {name: field[rows] for name, field in batch.items()}
            log_probs = Categorical(logits=actor(part["observation"])).log_prob(part["action"])
            advantages = whiten(part["advantage"])
            losses = clipped_policy_loss(log_probs, part["log_prob"], advantages, 0.2, 0.2)
            errors = critic(part["observation"])[:, 0] - part["return"]
            loss = losses.mean() + 0.5 * errors.square().mean()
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
    optimizer = Adam([*actor.parameters(), *critic.parameters()])
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
        batch = add_advantages(collect_steps(env, actor, 1000), critic, gamma=0.98, lam=0.9)
        ppo_epochs(actor, critic, optimizer, batch, epochs=4, size=256)
        n_episodes = (batch["terminated"] | batch["truncated"]).sum()
        log(float(batch["reward"].sum() / n_episodes))
    return actor
