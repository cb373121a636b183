"""RL for language models. Start at `trainer.py`."""

from agentrl_lab.rl.advantages import Advantages
from agentrl_lab.rl.loss import CISPOLoss, ClippedLoss, KLPenalty, PolicyLoss, Teacher
from agentrl_lab.rl.methods import register_estimator, register_policy_loss
from agentrl_lab.rl.trainer import RLTrainer
from agentrl_lab.rollout.rollouts import Rollouts

__all__ = [
    "Advantages",
    "CISPOLoss",
    "ClippedLoss",
    "KLPenalty",
    "PolicyLoss",
    "RLTrainer",
    "Rollouts",
    "Teacher",
    "register_estimator",
    "register_policy_loss",
]
