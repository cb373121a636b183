"""A learned reward: a language model with a value head, which reads a whole conversation.

On disk it is a Hugging Face sequence classifier with one label.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import Batch, micro_batches
from agentrl_lab.lm.loading import is_reward_model, load_pretrained
from agentrl_lab.lm.policy import Pretrained
from agentrl_lab.lm.precision import Wanted
from agentrl_lab.lm.values import hidden_states, sequence_scores
from agentrl_lab.messages import Message
from agentrl_lab.rewards.protocol import Attempt


class RewardModel(Pretrained):
    """It is given text, so it need not share a tokenizer with the policy that it scores."""

    def forward(self, batch: Batch) -> Tensor:
        """(rows,) scores, with their gradient."""
        hidden = hidden_states(self.model, batch.ids, batch.attention)
        return sequence_scores(hidden, batch.attention, self.model.score)

    @torch.no_grad()
    def score(self, conversations: Sequence[Sequence[Message]], max_tokens: int = 2048) -> Tensor:
        """A score for each conversation, on the CPU. `max_tokens` are read at a time."""
        rows = [self.chat.transcript(messages) for messages in conversations]
        lengths = [len(row) for row in rows]
        if max(lengths, default=0) > self.context_length:
            raise UserError(
                f"The reward model reads at most {self.context_length} tokens, "
                f"and a conversation has {max(lengths)}. Lower rollout.max_new_tokens."
            )
        scores = torch.zeros(len(rows))
        for part in micro_batches(lengths, max_tokens):
            scores[part] = self.forward(Batch.of([rows[i] for i in part], self.model.device)).cpu()
        return scores

    def score_attempts(self, attempts: Sequence[Attempt]) -> list[float]:
        return self.score([attempt.returned_chat for attempt in attempts]).tolist()


def load_reward_model(
    name: str,
    device: str = "auto",
    precision: Wanted = "float32",
    *,
    stored: Wanted = "float32",
    new_head: bool = False,
) -> RewardModel:
    """Load a reward model. With `new_head`, a causal language model is given an untrained head."""
    if not (new_head or is_reward_model(name)):
        raise UserError(
            f"{name} is not a reward model. Train one from it with: "
            f"agentrl-lab train reward-model model={name} --out DIR"
        )
    model, chat, origin = load_pretrained(
        name, "SequenceClassification", device, precision, stored, num_labels=1
    )
    if not isinstance(getattr(model, "score", None), torch.nn.Linear):
        raise UserError(f"A reward model must be built on a causal language model. {name} is not.")
    model.score.float()
    # transformers reads the score at the last token that is not padding. Where padding and the
    # end token share an id, that would be another position than the one trained here.
    if getattr(model.config, "pad_token_id", None) in chat.stop_ids:
        model.config.pad_token_id = None
    return RewardModel(model, chat, origin)
