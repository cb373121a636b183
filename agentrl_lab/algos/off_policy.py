"""Weights for tokens that another policy sampled: an older one, or a copy that rounds otherwise.

Each multiplies a token's loss. All start from the importance weight w = π_trainer / π_sampler of
that one token, and differ in what they do when it is far from 1. Names and numbers are OpenRLHF's.
"""

from typing import Literal

import torch
from torch import Tensor

from agentrl_lab.exercise import exercise

Correction = Literal["none", "tis", "icepop", "seq-mask-tis"]


@exercise("v0_6")
def tis_weights(trainer: Tensor, sampler: Tensor, low: float, high: float) -> Tensor:
    """Truncated importance sampling: w = π_trainer / π_sampler, limited to [low, high].

    Args:
        trainer: (rows, tokens), the trainer's log-probabilities. They carry no gradient, and may be
            so low that the probabilities round to 0. Change no input.
        sampler: the same, as the sampler recorded them.
        low: from 0 to 1.

    Returns:
        (rows, tokens).
    """
    return (trainer - sampler).exp().clamp(low, high)


@exercise("v0_6")
def icepop_weights(trainer: Tensor, sampler: Tensor, low: float, high: float) -> Tensor:
    """IcePop: w = π_trainer / π_sampler where low ≤ w ≤ high, and 0 for every other token.

    Args:
        trainer: (rows, tokens), the trainer's log-probabilities. They carry no gradient. Change no
            input.
        sampler: the same, as the sampler recorded them. The two may be so far apart that w
            overflows to infinity, which must give 0 too.
        low: from 0 to 1.

    Returns:
        (rows, tokens).
    """
    weights = (trainer - sampler).exp()
    return torch.where((low <= weights) & (weights <= high), weights, 0.0)


@exercise("v0_6")
def sequence_masked_weights(
    trainer: Tensor, sampler: Tensor, mask: Tensor, low: float, high: float
) -> Tensor:
    """Sequence masking: keep or drop whole rows, and leave each token's w as it is.

    A row is kept if the geometric mean of w = π_trainer / π_sampler over its actions is within
    [low, high]. A geometric mean is the exponential of the mean of the logarithms.

    Args:
        trainer: (rows, tokens), the trainer's log-probabilities. They carry no gradient. Change no
            input.
        sampler: the same, as the sampler recorded them.
        mask: (rows, tokens) bool, true on actions. Every row has one. Where it is false, the
            log-probabilities may be any finite numbers. There and in dropped rows, w may overflow.
        low: from 0 to 1.

    Returns:
        (rows, tokens): w on the actions of the kept rows, and 0 everywhere else.
    """
    typical = sequence_log_ratios(trainer, sampler, mask).exp()
    kept = (low <= typical) & (typical <= high)
    return torch.where(mask & kept[:, None], (trainer - sampler).exp(), 0.0)


@exercise("v0_6")
def sequence_log_ratios(log_probs: Tensor, old_log_probs: Tensor, mask: Tensor) -> Tensor:
    """The logarithm of GSPO's ratio: each row's mean of log π - log π_old over its actions.

    Args:
        log_probs: (rows, tokens). The result must keep their gradient. Change no input.
        old_log_probs: (rows, tokens).
        mask: (rows, tokens) bool, true on actions. Every row has one. Where it is false, the
            log-probabilities may be any finite numbers.

    Returns:
        (rows,).
    """
    return ((log_probs - old_log_probs) * mask).sum(dim=1) / mask.sum(dim=1)


def choose_correction(
    name: Literal["auto", Correction], low: float | None, is_stale: bool
) -> tuple[Correction, float]:
    """What `auto` stands for, and the lower bound. Stale samples need a correction.

    Under TIS, a floor would keep pushing on tokens that the policy has already given up.
    """
    chosen = ("tis" if is_stale else "none") if name == "auto" else name
    return chosen, (0.0 if chosen == "tis" else 0.5) if low is None else low


def correction_weights(
    name: Correction, trainer: Tensor, sampler: Tensor, mask: Tensor, low: float, high: float
) -> Tensor:
    """(rows, tokens). They are constants: no gradient flows through them."""
    trainer = trainer.detach()
    if name == "none":
        return torch.ones_like(trainer)
    if name == "seq-mask-tis":
        return sequence_masked_weights(trainer, sampler, mask, low, high)
    return (tis_weights if name == "tis" else icepop_weights)(trainer, sampler, low, high)
