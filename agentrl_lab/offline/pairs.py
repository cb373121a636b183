"""Two ways to learn from preference pairs. They differ only in where a reply's score comes from.

A reward model reads it from a value head. DPO (Rafailov et al., 2023) reads it from the policy's
own log-probabilities, so that fitting the scores trains the policy.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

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
from agentrl_lab.base.judging import JudgedReplies, judge_name, judged_win_rate, starting_scores
from agentrl_lab.base.settings import ModelConfig
from agentrl_lab.base.splits import Data
from agentrl_lab.base.trainer import Outcome
from agentrl_lab.base.tuning import load_starting_policy
from agentrl_lab.data.rows import Preference
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import Policy
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.messages import Message
from agentrl_lab.offline.settings import DPOConfig, OfflineConfig
from agentrl_lab.offline.trainer import Example, OfflineTrainer
from agentrl_lab.rewards.calling import total_reward
from agentrl_lab.rewards.model import RewardModel, load_reward_model
from agentrl_lab.rewards.registry import Attempt, find_reward
from agentrl_lab.rl.batch import mean_kl
from agentrl_lab.rollout.trajectory import as_records

CALIBRATION_BINS = 10


class PairTrainer(OfflineTrainer):
    def __init__(self, config: OfflineConfig, say: Callable[[str], None], data: Data) -> None:
        self.judge = judge_name(config)
        super().__init__(config, say, data)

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
            judge = find_reward(self.judge)
            pairs = [example.row for example in self.held_out]
            quality = [
                [total_reward(judge, Attempt(pair.task, chat)) for chat in pair.chats]
                for pair in pairs
            ]
            figures["agreement_rate"] = _agreement(scores, torch.tensor(quality))
        return Outcome(figures)


def _agreement(scores: Tensor, measure: Tensor) -> float:
    """How often the scores order a pair as `measure` does, where that has an order. (pairs, 2)."""
    ordered = measure[:, 0] != measure[:, 1]
    higher, lower = scores.gather(1, measure.argsort(dim=1, descending=True))[ordered].T
    return win_rate(higher, lower) if ordered.any() else 0.5


def load_starting_reward_model(config: ModelConfig) -> RewardModel:
    return load_reward_model(
        config.model, config.device, config.precision, stored=config.stored, new_head=True
    )


class RewardTrainer(PairTrainer):
    def __init__(self, config: OfflineConfig, say: Callable[[str], None], data: Data) -> None:
        super().__init__(config, say, data)
        self.metric = config.eval.metric or ("agreement_rate" if self.judge else "accuracy")

    def load_model(self) -> RewardModel:
        self.reward_model = load_starting_reward_model(self.config)
        return self.reward_model

    def encode(self, row: Preference) -> Example:
        return Example(row, [self.loaded.chat.transcript(chat) for chat in row.chats])

    def scores(self, batch: Batch) -> Tensor:
        return self.reward_model.forward(batch)

    def losses(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        return bradley_terry_loss(chosen, rejected)


class DPOTrainer(PairTrainer):
    needs_reference = True

    def __init__(self, config: DPOConfig, say: Callable[[str], None], data: Data) -> None:
        self.algo = config.algo
        super().__init__(config, say, data)
        self.metric = config.eval.metric or ("win_rate" if self.judge else "accuracy")
        if self.judge:
            tasks = [example.row.task for example in self.held_out]
            self.replies = JudgedReplies(self.policy, tasks, self.judge, config.eval)
            self.opponent = starting_scores(lambda: self.replies.play()[0])

    def load_model(self) -> Policy:
        self.policy = load_starting_policy(self.config)
        return self.policy

    def encode(self, row: Preference) -> Example:
        # Earlier assistant turns belong to the prompt: only the last reply was compared.
        prompt: list[Message] = [{**message, "loss": False} for message in row.prompt]
        chats = replace(row, prompt=prompt).chats
        ids, actions = zip(
            *(self.policy.chat.conversation(chat, row.tools) for chat in chats), strict=True
        )
        return Example(row, ids, actions)

    def shares(self, batch: Batch, whole: Sequence[Example]) -> dict[str, Tensor]:
        scores, log_probs = self._scores_and_log_probs(batch)
        shares = self.shares_of(scores, len(whole))
        n_chosen_tokens = sum(sum(example.actions[0]) for example in whole)
        shares["sft_loss"] = -log_probs[::2].sum() / n_chosen_tokens
        return shares | {"loss": shares["loss"] + self.algo.sft_coef * shares["sft_loss"]}

    def scores(self, batch: Batch) -> Tensor:
        return self._scores_and_log_probs(batch)[0]

    def _scores_and_log_probs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        tokens = batch.ids, batch.attention, batch.actions
        with self.tuning.reference() as reference:
            reference_log_probs = ActionLogits.of(reference, *tokens).log_probs()
        log_probs = ActionLogits.of(self.network, *tokens).log_probs()
        rewards = implicit_rewards(log_probs, reference_log_probs, batch.actions, self.algo.beta)
        return rewards, log_probs

    def losses(self, chosen: Tensor, rejected: Tensor) -> Tensor:
        if self.algo.loss == "ipo":
            return ipo_loss(chosen, rejected, self.algo.beta)
        return dpo_loss(chosen, rejected, self.algo.label_smoothing)

    def evaluate(self) -> Outcome:
        figures = super().evaluate().metrics
        if not self.judge:
            return Outcome(figures)
        episodes, summary = self.replies.play()
        figures["win_rate"], n_pairs = judged_win_rate(episodes, self.opponent)
        temperature, size = self.replies.sampling.temperature, self.config.optim.micro_batch_tokens
        if temperature:
            with self.tuning.reference() as reference:
                figures["kl"] = mean_kl(episodes, reference, temperature, size)
        return Outcome(figures | summary, as_records(episodes), n_pairs)
