"""Training on rows that were written beforehand: SFT, reward models and DPO."""

from agentrl_lab.offline.pairs import DPOTrainer, RewardTrainer
from agentrl_lab.offline.sft import SFTTrainer

__all__ = ["DPOTrainer", "RewardTrainer", "SFTTrainer"]
