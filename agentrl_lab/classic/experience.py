"""Letting an agent act in many copies of a Gymnasium environment, and recording what happens."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from agentrl_lab.classic import gridworld  # noqa: F401 (registers AgentRL/GridWorld-v0)
from agentrl_lab.classic.agent import Agent
from agentrl_lab.errors import UserError

# For environments with no time limit of their own, where a poor policy might never finish.
DEFAULT_TIME_LIMIT = 1000
# One step of `Experience`. It stays in NumPy, since making tensors costs as much as the step.
Row = dict[str, np.ndarray]


class Experience(NamedTuple):
    """What happened, with time as the first dimension of every field.

    After an episode ends, a Gymnasium vector environment spends its next `step` on the reset and
    ignores the action. `real` is false on those rows: they are not experience.
    """

    observations: Tensor
    actions: Tensor
    log_probs: Tensor
    rewards: Tensor
    next_observations: Tensor
    terminated: Tensor
    truncated: Tensor
    real: Tensor


def make_envs(env_id: str, count: int) -> VectorEnv:
    """`count` copies of an environment with discrete actions, each seen as a flat vector."""
    try:
        single = gym.make(env_id)
    except (gym.error.Error, ImportError) as error:
        raise UserError(f"Cannot make the environment '{env_id}': {error}") from error
    single.close()
    actions, observations = single.action_space, single.observation_space
    if not isinstance(actions, gym.spaces.Discrete) or actions.start != 0:
        raise UserError(f"{env_id} has the actions {actions}. This agent needs Discrete(n).")
    limit = (single.spec and single.spec.max_episode_steps) or DEFAULT_TIME_LIMIT
    if isinstance(observations, gym.spaces.Box) and len(observations.shape) == 1:
        return gym.make_vec(env_id, count, max_episode_steps=limit)
    flatten: list[Any] = [gym.wrappers.FlattenObservation]
    return gym.make_vec(env_id, count, "sync", wrappers=flatten, max_episode_steps=limit)


def new_agent(envs: VectorEnv) -> Agent:
    """An untrained agent whose inputs and outputs fit these environments."""
    flat_size = gym.spaces.flatdim
    return Agent(flat_size(envs.single_observation_space), flat_size(envs.single_action_space))


class Runner:
    """Steps a vector environment, and remembers where it was between calls.

    Attributes:
        finished: the undiscounted return of every episode that has ended, in order.
        history: the actions of each `collect`, (steps, envs).
    """

    def __init__(self, envs: VectorEnv, seed: int) -> None:
        self.envs = envs
        self.finished: list[float] = []
        self.history: list[Tensor] = []
        self._observations = np.array(envs.reset(seed=seed)[0], dtype=np.float32)
        self._resetting = np.zeros(envs.num_envs, dtype=bool)
        self._totals = np.zeros(envs.num_envs)

    @torch.inference_mode()
    def step(self, agent: Agent, *, greedy: bool = False) -> Row:
        """One step in every copy."""
        policy = agent.policy(torch.from_numpy(self._observations))
        actions = policy.mode if greedy else policy.sample()
        return self._act(actions.numpy()) | {"log_probs": policy.log_prob(actions).numpy()}

    def collect(self, agent: Agent, steps: int) -> Experience:
        """A fixed number of steps, across episode ends. Each field is (steps, envs, ...)."""
        played = _stack([self.step(agent) for _ in range(steps)])
        self.history.append(played.actions.int())
        return played

    def replay(self, history: list[Tensor]) -> None:
        """Catch up with another runner: the same seed and actions lead to the same state."""
        for actions in torch.cat(history).long().numpy():
            self._act(actions)
        self.history += history

    def _act(self, actions: np.ndarray) -> Row:
        reached, rewards, terminated, truncated, _ = self.envs.step(actions)
        # Copies, since an environment may write its next step into the same arrays.
        row = {
            "observations": self._observations,
            "actions": actions,
            "rewards": rewards.astype(np.float32),
            "next_observations": reached.astype(np.float32),
            "terminated": terminated.copy(),
            "truncated": truncated.copy(),
            "real": ~self._resetting,
        }
        self._observations, self._resetting = row["next_observations"], terminated | truncated
        self._totals += rewards
        self.finished += self._totals[self._resetting].tolist()
        self._totals[self._resetting] = 0.0
        return row


def play_episodes(
    envs: VectorEnv, agent: Agent, seed: int, *, greedy: bool = False
) -> list[Experience]:
    """One whole episode from each copy. Each field of each episode is (its length, ...)."""
    runner = Runner(envs, seed)
    rows = []
    playing = np.ones(envs.num_envs, dtype=bool)
    lengths = np.zeros(envs.num_envs, dtype=int)
    while playing.any():
        rows.append(runner.step(agent, greedy=greedy))
        lengths += playing
        playing &= ~(rows[-1]["terminated"] | rows[-1]["truncated"])
    table = _stack(rows)
    return [
        Experience(*(field[:length, copy] for field in table))
        for copy, length in enumerate(lengths.tolist())
    ]


def _stack(rows: list[Row]) -> Experience:
    columns = (np.array([row[name] for row in rows]) for name in Experience._fields)
    return Experience(*map(torch.from_numpy, columns))
