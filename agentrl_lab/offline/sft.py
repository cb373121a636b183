"""Supervised fine-tuning on chats, with the loss on every assistant turn and nothing else."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from agentrl_lab.algos.supervised import IGNORE, sft_labels, sft_loss
from agentrl_lab.base.evaluator import Outcome, spread
from agentrl_lab.data.rows import Conversation
from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.fast.chunks import packed_loss
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.offline.trainer import Example, OfflineTrainer, reply_figures


class SFTTrainer(OfflineTrainer):
    metric = "token_accuracy"

    def encode(self, row: Conversation) -> Example:
        ids, written = self.model.chat.conversation(row.messages, row.tools)
        if not ids:
            raise UserError("no assistant message follows a prompt, so there is nothing to learn.")
        return Example(row, [ids], [written])

    def shares(self, batch: Batch, whole: Sequence[Example]) -> dict[str, Tensor]:
        n_tokens = sum(sum(example.actions[0]) for example in whole)
        labels = sft_labels(batch.ids, batch.attention, batch.actions)
        learned = labels != IGNORE
        learned[:, 0] = False  # nothing predicts the first token
        scored = ActionLogits.of(self.network, batch.ids, batch.attention, learned)
        right = scored.is_likeliest().bool()
        loss = packed_loss(sft_loss, scored.logits, scored.rows, labels[learned], n_tokens)
        if not torch.is_grad_enabled():
            by_row = torch.zeros_like(learned).masked_scatter(learned, right).sum(dim=1)
            self._accuracies += (by_row / learned.sum(dim=1)).tolist()
        return {"loss": loss, "token_accuracy": right.sum() / n_tokens}

    @torch.no_grad()
    def evaluate(self) -> Outcome:
        self._accuracies: list[float] = []
        figures = self.means(self.held_out) | spread("token_accuracy", self._accuracies)
        if not self.replies:
            return Outcome(figures)
        outcome = self.replies.summarise(episodes := self.replies.play())
        followed = [episode.scores["judge"] > 0 for episode in episodes if episode.is_usable]
        figures["follow_rate"] = sum(followed) / len(followed)
        return replace(outcome, metrics=figures | reply_figures(outcome))
