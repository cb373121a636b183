"""Exercise grpo_loss, from notebooks/v0_3_5_grpo.ipynb.

Check it:  pytest labs/v0_3 -k grpo_loss
Stuck?     agentrl-lab hint grpo_loss
"""

import torch
from torch import Tensor

from agentrl_lab.algos.groups import group_norm_advantages
from agentrl_lab.algos.kl import kl_estimate
from agentrl_lab.algos.losses import clipped_policy_loss
from agentrl_lab.algos.tokens import loss_weights


def grpo_loss(
    rewards: Tensor,
    log_probs: Tensor,
    old_log_probs: Tensor,
    reference_log_probs: Tensor,
    mask: Tensor,
    clip: float,
    kl_coef: float,
) -> Tensor:
    """The loss of the GRPO paper, from a batch's rewards and log-probabilities.

        A = (reward - group mean) / group deviation, the same for all the tokens of a reply
        ratio = π / π_old
        a token's loss = -min(ratio × A, clip(ratio, 1 - ε, 1 + ε) × A) + β × k3
        loss = the mean over the replies of the mean over each reply's tokens

    Only `log_probs` may get a gradient, even if the other log-probabilities carry one. Where `mask`
    is false, all three may hold any finite numbers, even ones whose exp overflows. The loss must
    not depend on those, and their gradient must be 0. Change none of the inputs.

    Args:
        rewards: (prompts, samples), with at least two samples.
        log_probs: (rows, tokens), under the policy being trained. There are prompts × samples rows:
            first all the replies to the first prompt, then those to the second, and so on.
        old_log_probs: (rows, tokens), under the policy that sampled the replies.
        reference_log_probs: (rows, tokens), under the reference model.
        mask: (rows, tokens) bool, true where the model wrote the token. Every row has a true.
        clip: ε.
        kl_coef: β.

    Returns:
        A scalar tensor.
    """
    of_rows = group_norm_advantages(rewards).flatten()
    advantages = of_rows[:, None].expand_as(log_probs)
    # Mask before the exp: a weight of 0 cannot remove an overflow, because 0 × inf is NaN.
    new = torch.where(mask, log_probs, 0.0)
    old = torch.where(mask, old_log_probs.detach(), 0.0)
    policy_losses = clipped_policy_loss(new, old, advantages, clip, clip)
    kl = kl_estimate(log_probs, reference_log_probs.detach(), mask, "k3")
    losses = policy_losses + kl_coef * kl
    return (loss_weights(mask, "sequence_mean") * losses).sum()
