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
    observations, actions, rewards = [], [], []
    observation, _ = env.reset()
    over = False
    while not over:
        observations.append(torch.tensor(observation))
        with torch.no_grad():
            probs = policy(observations[-1]).softmax(dim=-1)
        action = int(torch.multinomial(probs, 1))
        observation, reward, terminated, truncated, _ = env.step(action)
        actions.append(action)
        rewards.append(reward)
        over = terminated or truncated
    return torch.stack(observations), torch.tensor(actions), rewards


def reinforce_update(
    policy: nn.Module, optimizer: torch.optim.Optimizer, episodes: list[Episode], gamma: float
) -> None:
    """Stage 2. Take one optimiser step on `reinforce_loss`, over all the steps of these episodes.

    An action's weight is the discounted return from its step on, within its own episode. Whiten the
    weights of all episodes together.
    """
    returns = []
    for _, _, rewards in episodes:
        returns += discounted_returns(rewards, gamma)
    observations = torch.cat([episode[0] for episode in episodes])
    actions = torch.cat([episode[1] for episode in episodes])
    every_action = policy(observations).log_softmax(dim=-1)
    log_probs = every_action.gather(1, actions[:, None]).squeeze(1)
    loss = reinforce_loss(log_probs, whiten(torch.tensor(returns)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def greedy_return(env: gym.Env, policy: nn.Module, episodes: int) -> float:
    """Stage 3. Measure a policy: the mean total reward of episodes with its likeliest actions."""
    total = 0.0
    for _ in range(episodes):
        observation, _ = env.reset()
        over = False
        while not over:
            with torch.no_grad():
                action = int(policy(torch.tensor(observation)).argmax())
            observation, reward, terminated, truncated, _ = env.step(action)
            total += reward
            over = terminated or truncated
    return total / episodes


def train_reinforce(
    env: gym.Env, log: Callable[[float], None], steps: int = 80, lr: float = 1e-2
) -> nn.Module:
    """Stage 4. Make a policy for CartPole, train it and return it.

    CartPole has 4 inputs and 2 actions. One hidden layer of 64 tanh units is enough. In each step,
    play 8 episodes, update with γ = 0.99, and give `log` the episodes' mean total reward. Use Adam,
    with a learning rate that falls in a straight line from `lr` towards 0.
    """
    policy = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
    optimizer = torch.optim.Adam(policy.parameters(), lr=lr)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * (1 - step / steps)
        episodes = [play_episode(env, policy) for _ in range(8)]
        reinforce_update(policy, optimizer, episodes, gamma=0.99)
        log(sum(sum(rewards) for _, _, rewards in episodes) / len(episodes))
    return policy
