"""The loss of each token:

correction × policy loss  +  kl_coef × KL(policy ‖ reference)  -  entropy_coef × entropy
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from agentrl_lab.algos.distillation import distillation_losses
from agentrl_lab.algos.kl import KLEstimator, kl_estimate
from agentrl_lab.algos.losses import cispo_loss, clipped_policy_loss
from agentrl_lab.algos.off_policy import (
    Correction,
    choose_correction,
    correction_weights,
    sequence_log_ratios,
)
from agentrl_lab.algos.tokens import Reduction
from agentrl_lab.errors import require_choices
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.lm.policy import Policy
from agentrl_lab.rl.batch import Experience, Index, RolloutBatch
from agentrl_lab.rl.methods import checked


@dataclass(frozen=True)
class KLPenalty:
    """Keeps the policy near where it started. With a `coef` of 0, the KL is only measured.

    The fields are the config's `algo.kl_coef`, `kl_in`, `kl_estimator`, and so on.
    """

    coef: float
    where: Literal["reward", "loss"] = "loss"
    estimator: KLEstimator | None = None
    correction: bool = False
    target: float | None = None
    rate: float = 0.1

    def __post_init__(self) -> None:
        require_choices(self)

    def estimate(self, log_probs: Tensor, reference: Tensor, mask: Tensor) -> Tensor:
        usual: KLEstimator = "k1" if self.where == "reward" else "k3"
        return kl_estimate(log_probs, reference, mask, self.estimator or usual)


@dataclass(frozen=True)
class PolicyLoss(ABC):
    """A subclass gives the objective. The fields are settings of the config's `algo` section.

    `clip_high` is by default `clip_low`.
    """

    clip_low: float = 0.2
    clip_high: float | None = None
    _: KW_ONLY
    ratio: Literal["token", "sequence"] = "token"
    reduction: Reduction = "token_mean"
    entropy_coef: float = 0.0
    correction: Literal["auto", Correction] = "auto"
    correction_low: float | None = None
    correction_high: float = 5.0

    def __post_init__(self) -> None:
        require_choices(self)

    @abstractmethod
    def objective(self, new: Tensor, old: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
        """Each token's loss, from its log-probabilities. All are (rows, tokens)."""

    @property
    def clip_range(self) -> tuple[float, float]:
        return self.clip_low, self.clip_low if self.clip_high is None else self.clip_high

    def __call__(
        self, logits: ActionLogits, experience: Experience, at: Index, kl: KLPenalty | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """One micro-batch's losses, (rows, tokens), and metrics for each of its actions.

        Args:
            logits: under the policy being trained.
            at: picks this micro-batch out of the tensors in `experience`.
        """
        batch = experience.rollouts
        actions, log_probs = batch.tokens.actions[at], logits.log_probs(batch.temperature)
        sampled, old = batch.log_probs[at], log_probs.detach()
        if experience.old_log_probs is not None:  # with one update a step, the two are equal
            old = experience.old_log_probs[at]
        new = log_probs
        if self.ratio == "sequence":  # GSPO: every token gets its sequence's mean log-ratio
            new = old + sequence_log_ratios(log_probs, old, actions)[:, None]

        losses = self.objective(new, old, experience.advantages[at], actions)
        correction, low = choose_correction(self.correction, self.correction_low, batch.is_stale)
        if correction != "none":
            weights = correction_weights(
                correction, old, sampled, actions, low, self.correction_high
            )
            losses = losses * weights

        if kl and kl.coef and kl.where == "loss" and experience.reference_log_probs is not None:
            divergences = kl.estimate(log_probs, experience.reference_log_probs[at], actions)
            if kl.correction:  # the ratio's gradient accounts for which tokens get sampled
                divergences = divergences * (new - old).exp()
            losses = losses + kl.coef * divergences

        with torch.set_grad_enabled(bool(self.entropy_coef)):
            entropy = logits.entropy(batch.temperature)
        losses = losses - self.entropy_coef * entropy

        change, (below, above) = (new - old)[actions].expm1(), self.clip_range
        metrics = {"entropy": entropy[actions], "clipped": (change < -below) | (change > above)}
        if batch.is_sampled and experience.old_log_probs is not batch.log_probs:
            metrics["sampler_gap"] = (old - sampled)[actions].abs()
        if correction != "none":
            metrics["masked"] = weights[actions] == 0
        return losses, metrics


class ClippedLoss(PolicyLoss):
    """PPO's loss, which GRPO shares: a token whose ratio is clipped gives no gradient."""

    def objective(self, new: Tensor, old: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
        return clipped_policy_loss(new, old, advantages, *self.clip_range)


class CISPOLoss(PolicyLoss):
    """Clips a token's weight, and keeps its gradient."""

    def objective(self, new: Tensor, old: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
        return cispo_loss(new, old, advantages, *self.clip_range)


@dataclass(frozen=True, kw_only=True)
class FunctionLoss(PolicyLoss):
    """A user's function as the objective."""

    function: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

    def objective(self, new: Tensor, old: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
        return checked(self.function, new, old, advantages, mask)


@dataclass(frozen=True)
class Teacher:
    """A frozen model, whose token probabilities the policy learns to match on its own episodes.

    `reward_weight` is that of the usual RL loss beside this one.
    """

    policy: Policy
    reward_weight: float = 0.0

    def knows_tokens_of(self, student: Policy) -> bool:
        ours, theirs = (each.chat.tokenizer.get_vocab() for each in (self.policy, student))
        return theirs.items() <= ours.items()

    def losses(self, student: ActionLogits, batch: RolloutBatch, at: Index, micro: Batch) -> Tensor:
        """(rows, tokens). The teacher reads exactly the tokens that the student read and wrote."""
        # The student can sample a row that only pads its vocabulary, and that the teacher lacks.
        last = self.policy.model.get_input_embeddings().num_embeddings - 1
        with torch.no_grad():
            teacher = batch.logits(
                self.policy.model, at, replace(micro, ids=micro.ids.clamp(max=last))
            )
        both = student.of_actions(), teacher.of_actions()
        return distillation_losses(*both, micro.actions, batch.temperature)
