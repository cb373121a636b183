"""Exercise trust_region_step, from notebooks/v0_1_7_trust_regions.ipynb.

Check it:  pytest labs/v0_1 -k trust_region_step
Stuck?     agentrl-lab hint trust_region_step
"""

import torch
from torch import Tensor

from agentrl_lab.algos.trust_regions import categorical_kl, importance_estimate, line_search


def trust_region_step(
    logits: Tensor,
    states: Tensor,
    actions: Tensor,
    advantages: Tensor,
    step_size: float,
    max_kl: float,
) -> Tensor:
    """Improve a policy that is a table of logits, without leaving the trust region.

    The surrogate is the `importance_estimate` of the advantages. The full step is `step_size` times
    its gradient at the old table. Take the fraction of it that `line_search` finds in 20 tries.
    The KL is `categorical_kl(old, new)`, averaged over the batch's n steps, so a state counts as
    often as it was visited.

    Args:
        logits: (all states, all actions). The softmax of row s is π_old(· | s). It carries no
            gradient, and must carry none afterwards. Change no input.
        states: (n,) integers, the state of each step in the batch.
        actions: (n,) integers, the action that π_old took there.
        advantages: (n,). Use them as they are.
        step_size: above 0.
        max_kl: the size of the trust region.

    Returns:
        The new table, with no gradient. It equals the old one if no fraction is acceptable.
    """
    old_probs = logits[states].softmax(dim=-1)
    old_log_probs = logits.log_softmax(dim=-1)[states, actions]

    def surrogate(table: Tensor) -> Tensor:
        log_probs = table.log_softmax(dim=-1)[states, actions]
        return importance_estimate(advantages, log_probs, old_log_probs)[0]

    trainable = logits.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(surrogate(trainable), trainable)
    step = step_size * gradient

    def measure(fraction: float) -> tuple[float, float]:
        table = logits + fraction * step
        kl = categorical_kl(old_probs, table[states].softmax(dim=-1)).mean()
        return surrogate(table).item(), kl.item()

    return logits + line_search(measure, max_kl, tries=20) * step
