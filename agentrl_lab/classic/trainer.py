"""REINFORCE and PPO on a Gymnasium environment, as a trainer."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from agentrl_lab.base.trainer import Outcome, Trainer, derive_seed, spread
from agentrl_lab.classic.agent import Agent
from agentrl_lab.classic.experience import Runner, make_envs, new_agent, play_episodes
from agentrl_lab.classic.ppo import ppo_step
from agentrl_lab.classic.reinforce import reinforce_step
from agentrl_lab.classic.settings import GymConfig, PPOConfig, ReinforceConfig
from agentrl_lab.runs.folder import Run
from agentrl_lab.utils.threads import one_thread

WEIGHTS = "agent.safetensors"
# Training seeds are below 2**32, so no training episode starts where a held-out one does.
EVAL_SEED = 2**40


class GymTrainer(Trainer):
    """Always on the CPU: networks this small lose more time reaching a GPU than they gain there."""

    metric = "mean_return"

    def __init__(self, config: GymConfig) -> None:
        self.config, self.n_eval = config, config.eval.limit
        self.envs = make_envs(config.env, config.envs)
        self.runner = Runner(self.envs, derive_seed(config.seed))
        self.agent = new_agent(self.envs)
        self.network = self.agent
        self.optimizer = torch.optim.Adam(
            self.agent.parameters(), config.optim.lr, eps=1e-5, fused=True
        )

    @one_thread()
    def step(self, step: int) -> Outcome:
        config = self.config
        if isinstance(config, PPOConfig):
            return Outcome(ppo_step(self.agent, self.optimizer, self.runner, config.algo))
        assert isinstance(config, ReinforceConfig)
        seed = derive_seed(config.seed, step)
        return Outcome(reinforce_step(self.agent, self.optimizer, self.envs, config.algo, seed))

    @one_thread()
    def evaluate(self) -> Outcome:
        envs = make_envs(self.config.env, self.n_eval)
        episodes = play_episodes(envs, self.agent, EVAL_SEED, greedy=True)
        envs.close()
        returns = [episode.rewards.sum().item() for episode in episodes]
        return Outcome({self.metric: sum(returns) / self.n_eval} | spread(self.metric, returns))

    def history(self, step: int) -> list[torch.Tensor]:
        """PPO's episodes span steps. An environment cannot be saved, but its actions can."""
        return self.runner.history[:step]

    def replay(self, history: list[torch.Tensor]) -> None:
        self.runner.replay(history)

    def save(self, folder: Path) -> None:
        save_agent(self.agent.state_dict(), folder)

    def load(self, folder: Path) -> None:
        self.agent.load_state_dict(load_file(folder / WEIGHTS))


def save_agent(weights: dict[str, torch.Tensor], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / WEIGHTS)


def load_agent(run: Run) -> Agent:
    """The agent that a finished Gymnasium run trained."""
    agent = new_agent(make_envs(run.config["env"], 1))
    agent.load_state_dict(load_file(run.path / "model" / WEIGHTS))
    return agent
