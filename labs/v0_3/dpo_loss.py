"""Exercise dpo_loss, from notebooks/v0_3_3_dpo.ipynb.

Check it:  pytest labs/v0_3 -k dpo_loss
Stuck?     agentrl-lab hint dpo_loss
"""

import torch
from torch import Tensor

from agentrl_lab.algos.preferences import bradley_terry_loss


def dpo_loss(chosen: Tensor, rejected: Tensor, label_smoothing: float) -> Tensor:
    """The Bradley-Terry loss of implicit rewards, if each label is wrong with probability ε.

        loss = -(1 - ε) log σ(chosen - rejected) - ε log σ(rejected - chosen)

    It and its gradient must be right at a tie, and for rewards that are hundreds apart.

    Args:
        chosen: (pairs,), the implicit rewards of the chosen replies. They already include β.
        rejected: (pairs,), those of the rejected replies.
        label_smoothing: ε. 0 gives the loss of the DPO paper.

    Returns:
        (pairs,), not averaged.
    """
    raise NotImplementedError  # Replace this line with your code.
