"""Exercise grpo_diagnostics, from notebooks/v0_3_5_grpo.ipynb.

Check it:  pytest labs/v0_3 -k grpo_diagnostics
Stuck?     agentrl-lab hint grpo_diagnostics
"""

import torch
from torch import Tensor

from agentrl_lab.algos.groups import group_norm_advantages
from agentrl_lab.algos.kl import kl_estimate


def grpo_diagnostics(
    rewards: Tensor,
    log_probs: Tensor,
    old_log_probs: Tensor,
    reference_log_probs: Tensor,
    mask: Tensor,
    clip: float,
) -> dict[str, float]:
    """Three figures that describe one GRPO update. The arguments are those of `grpo_loss`.

    Returns:
        A dict of plain floats, with these keys.
        "idle_groups": the share of the groups whose rewards are all equal.
        "clipped_tokens": the share of the written tokens whose policy gradient the clip removes.
            Such a token has a positive advantage and a ratio above 1 + clip, or a negative
            advantage and a ratio below 1 - clip.
        "token_kl": the mean of k3, against the reference model, over all the written tokens.
    """
    raise NotImplementedError  # Replace this line with your code.
