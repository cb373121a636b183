"""RL for language models. Start at `trainer.py`."""

from agentrl_lab.rl.methods import register_estimator, register_policy_loss

__all__ = ["register_estimator", "register_policy_loss"]
