"""Exercise actor_critic_loss, from notebooks/v0_1_5_baselines.ipynb.

Check it:  pytest labs/v0_1 -k actor_critic_loss
Stuck?     agentrl-lab hint actor_critic_loss
"""

import torch
from torch import Tensor

from agentrl_lab.algos.losses import reinforce_loss


def actor_critic_loss(
    log_probs: Tensor, values: Tensor, targets: Tensor, value_coef: float
) -> Tensor:
    """Train the actor on the advantage, target - value, and the critic to predict the target.

        loss = reinforce_loss(log_probs, advantage) + value_coef × mean((value - target)²)

    Only the second term may move `values`, and nothing may move `targets`.

    Args:
        log_probs: (n,), log π of each action taken.
        values: (n,), the critic's prediction for each state.
        targets: (n,), returns or TD targets. They may carry a gradient, which must be cut.
        value_coef: the weight of the critic's loss.

    Returns:
        A scalar tensor.
    """
    raise NotImplementedError  # Replace this line with your code.
