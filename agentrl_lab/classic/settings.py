"""The configs of the Gymnasium trainers."""

from typing import Annotated

from pydantic import Field

from agentrl_lab.base.settings import OptimSettings, RunConfig
from agentrl_lab.classic.ppo import PPOSettings
from agentrl_lab.classic.reinforce import ReinforceSettings
from agentrl_lab.utils.settings import Mark


class GymOptimSettings(OptimSettings):
    lr: Annotated[float, Mark.RESUMABLE, Mark.TRAINING] = Field(default=1e-3, gt=0)
    """The learning rate."""


class GymConfig(RunConfig):
    env: str = "CartPole-v1"
    """A Gymnasium id with discrete actions."""
    envs: int = Field(default=8, ge=1)
    """Copies of the environment that play side by side."""
    optim: GymOptimSettings = GymOptimSettings()


class ReinforceConfig(GymConfig):
    algo: ReinforceSettings = ReinforceSettings()


class PPOConfig(GymConfig):
    algo: PPOSettings = PPOSettings()
