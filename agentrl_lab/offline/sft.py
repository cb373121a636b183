"""Supervised fine-tuning on chats, with the loss on every assistant turn and nothing else."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from agentrl_lab.algos.supervised import IGNORE, sft_labels, sft_loss
from agentrl_lab.base.judging import JudgedReplies, judge_name
from agentrl_lab.base.splits import Data
from agentrl_lab.base.trainer import Outcome
from agentrl_lab.base.tuning import load_starting_policy
from agentrl_lab.data.rows import Conversation
from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.fast.chunks import packed_loss
from agentrl_lab.lm.loading import Policy
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.offline.settings import SFTConfig
from agentrl_lab.offline.trainer import Example, OfflineTrainer
from agentrl_lab.rollout.trajectory import as_records


class SFTTrainer(OfflineTrainer):
    def __init__(self, config: SFTConfig, say: Callable[[str], None], data: Data) -> None:
        judge = judge_name(config)
        super().__init__(config, say, data)
        self.metric = config.eval.metric or ("follow_rate" if judge else "token_accuracy")
        self.replies = None
        if judge:
            tasks = [example.row.task for example in self.held_out]
            self.replies = JudgedReplies(self.policy, tasks, judge, config.eval)

    def load_model(self) -> Policy:
        self.policy = load_starting_policy(self.config)
        return self.policy

    def encode(self, row: Conversation) -> Example:
        ids, written = self.policy.chat.conversation(row.messages, row.tools)
        if not ids:
            raise UserError("no assistant message follows a prompt, so there is nothing to learn.")
        return Example(row, [ids], [written])

    def shares(self, batch: Batch, whole: Sequence[Example]) -> dict[str, Tensor]:
        n_tokens = sum(sum(example.actions[0]) for example in whole)
        labels = sft_labels(batch.ids, batch.attention, batch.actions)
        learned = labels != IGNORE
        learned[:, 0] = False  # nothing predicts the first token
        scored = ActionLogits.of(self.network, batch.ids, batch.attention, learned)
        right = scored.logits.argmax(dim=-1)[scored.rows] == labels[learned]
        loss = packed_loss(sft_loss, scored.logits, scored.rows, labels[learned], n_tokens)
        return {"loss": loss, "token_accuracy": right.sum() / n_tokens}

    @torch.no_grad()
    def evaluate(self) -> Outcome:
        figures = self.measure(self.held_out)
        if not self.replies:
            return Outcome(figures)
        episodes, summary = self.replies.play()
        followed = [episode.scores["judge"] > 0 for episode in episodes if episode.is_usable]
        figures["follow_rate"] = sum(followed) / len(followed)
        return Outcome(figures | summary, as_records(episodes, self.policy.chat), len(followed))
