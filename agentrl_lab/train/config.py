"""The trainers by name, each with the class of its config."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import Data, load_data
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.classic.settings import PPOConfig, ReinforceConfig
from agentrl_lab.classic.trainer import GymTrainer
from agentrl_lab.offline.pairs import DPOTrainer, RewardTrainer
from agentrl_lab.offline.settings import DPOConfig, RewardConfig, SFTConfig
from agentrl_lab.offline.sft import SFTTrainer
from agentrl_lab.rl.config import WARM_START, RLConfig
from agentrl_lab.rl.trainer import RLTrainer
from agentrl_lab.train.warm_start import WarmStartTrainer
from agentrl_lab.utils.plugins import forget_files


@dataclass(frozen=True)
class TrainerKind:
    config: type[RunConfig]
    build: Callable[[Any, Callable[[str], None], Data], Trainer]


TRAINERS = {
    "reinforce": TrainerKind(ReinforceConfig, lambda config, say, data: GymTrainer(config)),
    "ppo": TrainerKind(PPOConfig, lambda config, say, data: GymTrainer(config)),
    "sft": TrainerKind(SFTConfig, SFTTrainer),
    "reward": TrainerKind(RewardConfig, RewardTrainer),
    "dpo": TrainerKind(DPOConfig, DPOTrainer),
    "rl": TrainerKind(RLConfig, RLTrainer),
    WARM_START: TrainerKind(RLConfig, WarmStartTrainer),
}


def build_trainer(
    config: RunConfig, say: Callable[[str], None], data: Data | None = None
) -> Trainer:
    """Load all that a config names. Without `data`, its data is loaded too."""
    if data is None:
        forget_files()
        data = load_data(config, say) if isinstance(config, ModelConfig) else {}
    torch.manual_seed(config.seed)
    return TRAINERS[config.trainer].build(config, say, data)
