"""REINFORCE (Williams, 1992) and its lower-variance relatives, on whole episodes.

As is usual in practice, a step's gradient is not discounted by how late in the episode it came.
"""

from typing import Literal

import torch
from gymnasium.vector import VectorEnv
from pydantic import Field
from torch import Tensor

from agentrl_lab.algos.advantages import whiten
from agentrl_lab.algos.losses import actor_critic_loss, reinforce_loss
from agentrl_lab.algos.returns import discounted_returns
from agentrl_lab.classic.agent import Agent
from agentrl_lab.classic.experience import Experience, play_episodes
from agentrl_lab.utils.settings import Settings


class ReinforceSettings(Settings):
    """The `algo` section of the `reinforce` trainer."""

    estimator: Literal["returns", "whitened", "baseline", "actor_critic"] = "whitened"
    """What weighs an action: its return, that whitened, that minus a critic, or the TD error."""
    gamma: float = Field(default=0.99, ge=0, le=1)
    """The discount."""
    critic_steps: int = Field(default=10, ge=0)
    """Extra updates of the critic alone on each batch, where there is a critic."""


def episode_loss(agent: Agent, episodes: list[Experience], settings: ReinforceSettings) -> Tensor:
    """The loss on a batch of episodes. The four estimators differ only in their last line."""
    steps = Experience(*(torch.cat(field) for field in zip(*episodes, strict=True)))
    log_probs = agent.policy(steps.observations).log_prob(steps.actions)
    per_episode = (discounted_returns(e.rewards.tolist(), settings.gamma) for e in episodes)
    returns = torch.cat([torch.tensor(part, dtype=torch.float32) for part in per_episode])
    if settings.estimator == "returns":
        return reinforce_loss(log_probs, returns)
    if settings.estimator == "whitened":
        return reinforce_loss(log_probs, whiten(returns))
    values = agent.value(steps.observations)
    if settings.estimator == "baseline":
        return actor_critic_loss(log_probs, values, returns, 0.5)
    futures = agent.value(steps.next_observations) * ~steps.terminated
    return actor_critic_loss(log_probs, values, steps.rewards + settings.gamma * futures, 0.5)


def reinforce_step(
    agent: Agent,
    optimizer: torch.optim.Optimizer,
    envs: VectorEnv,
    settings: ReinforceSettings,
    seed: int,
) -> dict[str, float]:
    """Play one episode in each copy and take one policy-gradient step."""
    episodes = play_episodes(envs, agent, seed)
    optimizer.zero_grad()
    episode_loss(agent, episodes, settings).backward()
    optimizer.step()

    # The actor may use a batch only once, since it then is no longer the policy that played it.
    # The critic is plain regression, and needs more steps than that to keep up.
    has_critic = settings.estimator in ("baseline", "actor_critic")
    for _ in range(settings.critic_steps if has_critic else 0):
        optimizer.zero_grad()
        episode_loss(agent, episodes, settings).backward(inputs=list(agent.critic.parameters()))
        optimizer.step()
    return {
        "return": sum(episode.rewards.sum().item() for episode in episodes) / len(episodes),
        "env_steps": sum(len(episode.rewards) for episode in episodes),
    }


def actor_gradient(agent: Agent, episodes: list[Experience], settings: ReinforceSettings) -> Tensor:
    """The gradient that a batch would give the actor, as one vector. Nothing is updated."""
    loss = episode_loss(agent, episodes, settings)
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*agent.actor.parameters()])])
