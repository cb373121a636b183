"""Exercise ppo_update, from notebooks/v0_1_8_ppo.ipynb.

Check it:  pytest labs/v0_1 -k ppo_update
Stuck?     agentrl-lab hint ppo_update
"""

import torch

from agentrl_lab.algos.advantages import whiten
from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.classic.agent import Agent
from agentrl_lab.classic.ppo import PPOSettings, Samples


def ppo_update(
    agent: Agent, optimizer: torch.optim.Optimizer, batch: Samples, settings: PPOSettings
) -> None:
    """Take one PPO gradient step on one minibatch.

        loss = mean(clipped policy loss)
               + value_coef × mean((value - return)²)
               - entropy_coef × mean(entropy)

    Whiten the advantages. Clear old gradients before `backward()`. After it, limit the whole
    gradient's length to `max_grad_norm` with `torch.nn.utils.clip_grad_norm_`, then step.

    Args:
        agent: `agent.policy(observations)` is a distribution with `.log_prob(actions)` and
            `.entropy()`. `agent.value(observations)` is (n,).
        optimizer: holds `agent.parameters()`.
        batch: has `observations`, `actions`, `old_log_probs`, `advantages` and `returns`.
            Leave it unchanged.
        settings: has `clip` (for both sides), `value_coef`, `entropy_coef` and `max_grad_norm`.
    """
    raise NotImplementedError  # Replace this line with your code.
