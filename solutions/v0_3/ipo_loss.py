"""Exercise ipo_loss, from notebooks/v0_3_3_dpo.ipynb.

Check it:  pytest labs/v0_3 -k ipo_loss
Stuck?     agentrl-lab hint ipo_loss
"""

import torch
from torch import Tensor


def ipo_loss(chosen: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """IPO: pull the gap h between the two replies' log-ratios towards a fixed size.

        h = log(π / π_ref)(chosen reply) - log(π / π_ref)(rejected reply)
        loss = (h - 1 / (2β))²

    Args:
        chosen: (pairs,), the implicit rewards of the chosen replies. They include β; h does not.
        rejected: (pairs,), those of the rejected replies.
        beta: β, above 0.

    Returns:
        (pairs,), not averaged, with its gradient.
    """
    return ((chosen - rejected) / beta - 1 / (2 * beta)).square()
