"""Per-token maths for language models. A mask is true on the tokens that the model wrote."""

from typing import Literal

import torch
from torch import Tensor

from agentrl_lab.algos.advantages import whiten
from agentrl_lab.exercise import exercise

Reduction = Literal["token_mean", "sequence_mean"]


@exercise("v0_3")
def token_rewards(rewards: Tensor, kl: Tensor, mask: Tensor, kl_coef: float) -> Tensor:
    """Charge every action `kl_coef` times its KL, and pay each row's reward at its last action.

    Args:
        rewards: (rows,), one for each whole sequence. Change none of the inputs.
        kl: (rows, tokens). It may hold any finite number where `mask` is false.
        mask: (rows, tokens) bool, true where the model wrote the token. Every row has a true.
            Falses may come before them (the prompt), between (tool output) and after (padding).
        kl_coef: the price of one nat.

    Returns:
        (rows, tokens), 0 where `mask` is false.
    """
    is_last = mask.cumsum(dim=1) == mask.sum(dim=1, keepdim=True)
    return mask * (is_last * rewards[:, None] - kl_coef * kl)


@exercise("v0_3")
def token_gae(rewards: Tensor, values: Tensor, mask: Tensor, gamma: float, lam: float) -> Tensor:
    """Generalised advantage estimation in which a row is an episode and an action is a token.

        δ_t = r_t + γ V_next - V_t
        A_t = δ_t + γ λ A_next

    "Next" is the row's next *action*. Tokens that the model did not write are skipped as if they
    were not there: no discount passes over them. After the last action, V and A are 0.

    Args:
        rewards: (rows, tokens). Change none of the inputs.
        values: (rows, tokens), the critic's value of the text before each token.
        mask: (rows, tokens) bool, true on actions. Where it is false, `rewards` and `values` may
            hold any finite number.
        gamma: the discount γ.
        lam: λ.

    Returns:
        The advantages, (rows, tokens), not whitened, and 0 where `mask` is false.
    """
    advantages = torch.zeros_like(rewards)
    next_value = next_advantage = torch.zeros_like(rewards[:, 0])
    for t in reversed(range(rewards.shape[1])):
        td_error = rewards[:, t] + gamma * next_value - values[:, t]
        advantages[:, t] = mask[:, t] * (td_error + gamma * lam * next_advantage)
        next_value = torch.where(mask[:, t], values[:, t], next_value)
        next_advantage = torch.where(mask[:, t], advantages[:, t], next_advantage)
    return advantages


@exercise("v0_3")
def whiten_tokens(values: Tensor, mask: Tensor) -> Tensor:
    """Whiten the actions of a whole batch together, as `whiten` does a list of them.

    So the deviation is the population's (divide by n), and equal values give exact zeros.

    Args:
        values: (rows, tokens). Leave it unchanged.
        mask: (rows, tokens) bool, with at least one true. Only these values count.

    Returns:
        (rows, tokens), 0 where `mask` is false.
    """
    return torch.zeros_like(values).masked_scatter(mask, whiten(values[mask]))


@exercise("v0_3")
def loss_weights(mask: Tensor, reduction: Reduction) -> Tensor:
    """Weights w such that the batch's loss is sum(w × token losses).

    Compute them once, for the whole batch. If a large batch is later split into parts to save
    memory, the parts' losses still add up to the same total.

    Args:
        mask: (rows, tokens) bool, true on actions. Every row has at least one.
        reduction: "token_mean" is the mean over all the batch's actions. "sequence_mean" takes
            the mean over each row's actions, and then the mean over the rows.

    Returns:
        (rows, tokens) float32 that add up to 1, and are 0 where `mask` is false.
    """
    if reduction == "token_mean":
        return mask / mask.sum()
    return mask / mask.sum(dim=1, keepdim=True) / len(mask)
