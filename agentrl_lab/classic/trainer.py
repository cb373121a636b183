"""REINFORCE and PPO on a Gymnasium environment, as a trainer."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from agentrl_lab.base.evaluator import Evaluator, Outcome, spread
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.classic.agent import Agent
from agentrl_lab.classic.experience import Runner, make_envs, new_agent, play_episodes
from agentrl_lab.classic.ppo import ppo_step
from agentrl_lab.classic.reinforce import reinforce_step
from agentrl_lab.classic.settings import GymConfig, PPOConfig, ReinforceConfig
from agentrl_lab.runs.folder import Run
from agentrl_lab.utils.seeds import derive_seed
from agentrl_lab.utils.threads import one_thread

WEIGHTS = "agent.safetensors"
# Training seeds are below 2**32, so no training episode starts where a held-out one does.
EVAL_SEED = 2**40


class GymTrainer(Trainer, Evaluator):
    """Always on the CPU: networks this small lose more time reaching a GPU than they gain there."""

    metric = "mean_return"

    def __init__(self, config: GymConfig) -> None:
        self.config, self.n_eval = config, config.eval.limit
        self.envs = make_envs(config.env, config.envs)
        self.runner = Runner(self.envs, derive_seed(config.seed))
        self.agent = new_agent(self.envs)
        optimizer = torch.optim.Adam(self.agent.parameters(), config.optim.lr, eps=1e-5, fused=True)
        optimizer.register_step_pre_hook(self._check_gradient)
        super().__init__(self.agent, optimizer)

    @one_thread()
    def step(self) -> dict[str, float]:
        config = self.config
        if isinstance(config, PPOConfig):
            metrics = ppo_step(self.agent, self.optimizer, self.runner, config.algo)
        else:
            assert isinstance(config, ReinforceConfig)
            seed = derive_seed(config.seed, self.steps_done + 1)
            metrics = reinforce_step(self.agent, self.optimizer, self.envs, config.algo, seed)
        self.steps_done += 1
        return metrics

    def _check_gradient(self, *_: object) -> None:
        gradients = [weight.grad for weight in self.agent.parameters() if weight.grad is not None]
        self.require_finite(torch.nn.utils.get_total_norm(gradients))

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
