"""Two ways to learn from preference pairs. They differ only in where a reply's score comes from.

A reward model reads it from a value head. DPO (Rafailov et al., 2023) reads it from the policy's
own log-probabilities, so that fitting the scores trains the policy.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from agentrl_lab.algos.preferences import (
    bradley_terry_loss,
    calibration_error,
    dpo_loss,
    implicit_rewards,
    ipo_loss,
    win_rate,
)
from agentrl_lab.base.evaluator import Outcome
from agentrl_lab.data.rows import Preference
from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.lm.policy import Reference
from agentrl_lab.messages import Message
from agentrl_lab.offline.trainer import Example, OfflineTrainer, reply_figures
from agentrl_lab.rewards.protocol import Attempt, Reward
from agentrl_lab.rewards.scorer import Scorer
from agentrl_lab.rl.batch import RolloutBatch

CALIBRATION_BINS = 10


@dataclass(eq=False, kw_only=True)
class PairTrainer(OfflineTrainer):
    """`judge` knows the true quality of the held-out pairs."""

    judge: Reward | None = None
    metric = "accuracy"

    @abstractmethod
    def scores(self, batch: Batch) -> Tensor:
        """(rows,), a score for each reply."""

    @abstractmethod
    def losses(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        """(pairs,)."""

    def shares(self, batch: Batch, whole: Sequence[Example]) -> dict[str, Tensor]:
        return self.shares_of(self.scores(batch), len(whole))

    def shares_of(self, scores: Tensor, n_pairs: int) -> dict[str, Tensor]:
        chosen, rejected = scores.view(-1, 2).T
        return {
            "loss": self.losses(chosen, rejected).sum() / n_pairs,
            "accuracy": torch.tensor(win_rate(chosen, rejected) * len(chosen) / n_pairs),
            "chosen_reward": chosen.sum() / n_pairs,
            "rejected_reward": rejected.sum() / n_pairs,
        }

    @torch.no_grad()
    def evaluate(self) -> Outcome:
        scores = torch.zeros(self.n_eval, 2)
        for part, batch in self.batches(self.held_out):
            scores[part] = self.scores(batch).view(-1, 2).cpu()
        chosen, rejected = scores.T
        confidence = (chosen - rejected).abs().sigmoid()
        decided = chosen != rejected
        figures = {
            "loss": self.losses(chosen, rejected).mean().item(),
            "accuracy": win_rate(chosen, rejected),
            "margin": (chosen - rejected).mean().item(),
        }
        if decided.any():
            figures["calibration_error"] = calibration_error(
                confidence[decided], (chosen > rejected)[decided], CALIBRATION_BINS
            )
        lengths = torch.tensor([[len(ids) for ids in example.ids] for example in self.held_out])
        figures["longer_rate"] = _agreement(scores, lengths)
        if self.judge:
            pairs = [example.row for example in self.held_out]
            judged = Scorer([], self.judge).score(
                [Attempt(p.task, chat) for p in pairs for chat in p.chats]
            )
            if failure := next((each.failure for each in judged if each.failure), None):
                raise UserError(f"The judge failed on a held-out pair: {failure}")
            quality = torch.tensor([each.scores["judge"] for each in judged]).view(-1, 2)
            figures["agreement_rate"] = _agreement(scores, quality)
        return Outcome(figures)


def _agreement(scores: Tensor, measure: Tensor) -> float:
    """How often the scores order a pair as `measure` does, where that has an order. (pairs, 2)."""
    ordered = measure[:, 0] != measure[:, 1]
    higher, lower = scores.gather(1, measure.argsort(dim=1, descending=True))[ordered].T
    return win_rate(higher, lower) if ordered.any() else 0.5


class RewardTrainer(PairTrainer):
    def encode(self, row: Preference) -> Example:
        return Example(row, [self.model.chat.transcript(chat) for chat in row.chats])

    def scores(self, batch: Batch) -> Tensor:
        return self.model.forward(batch)

    def losses(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        return bradley_terry_loss(chosen, rejected)


@dataclass(eq=False, kw_only=True)
class DPOTrainer(PairTrainer):
    """The fields are the settings of the config's `algo` section."""

    loss: Literal["dpo", "ipo"] = "dpo"
    beta: float = 0.1
    label_smoothing: float = 0.0
    sft_coef: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reference = Reference(self.model)

    def encode(self, row: Preference) -> Example:
        # Earlier assistant turns belong to the prompt: only the last reply was compared.
        prompt: list[Message] = [{**message, "loss": False} for message in row.prompt]
        chats = replace(row, prompt=prompt).chats
        ids, actions = zip(
            *(self.model.chat.conversation(chat, row.tools) for chat in chats), strict=True
        )
        return Example(row, ids, actions)

    def shares(self, batch: Batch, whole: Sequence[Example]) -> dict[str, Tensor]:
        scores, log_probs = self._scores_and_log_probs(batch)
        shares = self.shares_of(scores, len(whole))
        n_chosen_tokens = sum(sum(example.actions[0]) for example in whole)
        shares["sft_loss"] = -log_probs[::2].sum() / n_chosen_tokens
        return shares | {"loss": shares["loss"] + self.sft_coef * shares["sft_loss"]}

    def scores(self, batch: Batch) -> Tensor:
        return self._scores_and_log_probs(batch)[0]

    def _scores_and_log_probs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        tokens = batch.ids, batch.attention, batch.actions
        with self.reference.model() as reference:
            reference_log_probs = ActionLogits.of(reference, *tokens).log_probs()
        log_probs = ActionLogits.of(self.network, *tokens).log_probs()
        rewards = implicit_rewards(log_probs, reference_log_probs, batch.actions, self.beta)
        return rewards, log_probs

    def losses(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        if self.loss == "ipo":
            return ipo_loss(chosen, rejected, self.beta)
        return dpo_loss(chosen, rejected, self.label_smoothing)

    def evaluate(self) -> Outcome:
        figures = super().evaluate().metrics
        if not self.replies:
            return Outcome(figures)
        outcome = self.replies.summarise(episodes := self.replies.play())
        if temperature := self.replies.temperature:
            batch = RolloutBatch.of(episodes, self.network.device, temperature)
            with self.reference.model() as reference:
                figures["kl"] = batch.kl(batch.log_probs_under(reference, self.micro_batch_tokens))
        return replace(outcome, metrics=figures | reply_figures(outcome))
