"""What a model thinks of tokens that are already written."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.exercise import exercise
from agentrl_lab.lm.choices import Allowed, restrict
from agentrl_lab.lm.fast.chunks import Logits, in_chunks, whole
from agentrl_lab.lm.fast.families import is_lean
from agentrl_lab.lm.fast.packing import packed_logits
from agentrl_lab.lm.precision import computing


@exercise("v0_2")
def position_ids(attention: Tensor) -> Tensor:
    """Number each row's real tokens 0, 1, 2, …, so that padding does not shift them.

    Args:
        attention: (rows, tokens), bool or 0 and 1. It is false on padding, which may be on either
            side or both. Leave it unchanged.

    Returns:
        (rows, tokens) integers (`torch.long`). Padding may get any position from 0 to tokens - 1.
    """
    return (attention.long().cumsum(dim=1) - 1).clamp(min=0)


@exercise("v0_2")
def token_log_probs(logits: Tensor, tokens: Tensor, temperature: float) -> Tensor:
    """The log-probability of each token under the policy softmax(logits / temperature).

    It must stay finite and accurate even for a token whose probability rounds to 0.

    Args:
        logits: (..., vocabulary), already lined up with the tokens that they predict. Leave them
            unchanged. The result must keep their gradient.
        tokens: (...), the ids that were chosen. `...` stands for one dimension or more.
        temperature: the one they were sampled at, above 0.

    Returns:
        (...), the shape of `tokens`.
    """
    return (logits / temperature).log_softmax(dim=-1).gather(-1, tokens[..., None]).squeeze(-1)


@exercise("v0_3")
def token_entropy(logits: Tensor, temperature: float) -> Tensor:
    """The entropy -Σ p log p, in nats, of the policy p = softmax(logits / temperature).

    It and its gradient must stay finite even where a probability rounds to 0.

    Args:
        logits: (..., vocabulary), all finite. Leave them unchanged. The result must keep their
            gradient.
        temperature: above 0.

    Returns:
        (...).
    """
    log_probs = (logits / temperature).log_softmax(dim=-1)
    return -(log_probs.exp() * log_probs).sum(dim=-1)


def last_logits(model: Any, count: int, **inputs: Any) -> tuple[Tensor, Any]:
    """Run the model for its cache and the logits at the last `count` positions only.

    With a large vocabulary the logits are the biggest tensor of all, and the prompt's are unused.
    """
    optional = {"logits_to_keep": count, "position_ids": inputs.pop("position_ids")}
    accepted = {key: value for key, value in optional.items() if takes(model.__class__, key)}
    with computing(model):
        output = model(**inputs, **accepted)
    return output.logits[:, -count:].float(), getattr(output, "cache", None)


@functools.cache
def takes(architecture: Any, argument: str) -> bool:
    """Whether a model class's `forward` has this argument."""
    return argument in inspect.signature(architecture.forward).parameters


@dataclass(frozen=True)
class ActionLogits:
    """The logits that actions were chosen from. Equal actions in equal contexts share a row.

    Attributes:
        logits: (distinct, vocabulary), perhaps in bfloat16.
        tokens: (distinct,), the token that was chosen from each row.
        rows: (actions,), each action's row, in the order of `ids[actions]`.
        actions: (rows, tokens) bool.
    """

    logits: Logits
    tokens: Tensor
    rows: Tensor
    actions: Tensor

    @classmethod
    def of(
        cls,
        model: Any,
        ids: Tensor,
        attention: Tensor,
        actions: Tensor,
        allowed: Sequence[Allowed] = (),
    ) -> "ActionLogits":
        """Run the model. The arguments are those of `score_actions`."""
        tokens = ids[actions]
        if not (is_lean(model) and len(tokens)):
            plain = restrict(plain_logits(model, ids, attention, actions), allowed)
            return cls(plain, tokens, torch.arange(len(tokens), device=ids.device), actions)
        logits, firsts, rows = packed_logits(model, ids, attention, actions, allowed)
        return cls(logits, tokens[firsts], torch.tensor(rows, device=ids.device), actions)

    def of_actions(self) -> Tensor:
        """(actions, vocabulary), in the order of `ids[actions]`."""
        return whole(self.logits[self.rows])

    @torch.no_grad()
    def is_likeliest(self) -> Tensor:
        """(actions,), 1 where the action is the token that greedy decoding would take."""
        right = in_chunks(
            lambda x, chosen: (x.argmax(-1) == chosen).float(), self.logits, self.tokens
        )
        return right[self.rows]

    def log_probs(self, temperature: float = 1.0) -> Tensor:
        """(rows, tokens), lined up with the ids, and 0 away from the actions."""
        return self._table(lambda logits, tokens: token_log_probs(logits, tokens, temperature))

    def entropy(self, temperature: float) -> Tensor:
        """Likewise."""
        return self._table(lambda logits, _: token_entropy(logits, temperature))

    def _table(self, function: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        values = in_chunks(function, self.logits, self.tokens).index_select(0, self.rows)
        return values.new_zeros(self.actions.shape).masked_scatter(self.actions, values)


def score_actions(
    model: Any,
    ids: Tensor,
    attention: Tensor,
    actions: Tensor,
    temperature: float = 1.0,
    allowed: Sequence[Allowed] = (),
) -> tuple[Tensor, Tensor]:
    """The log-probability of every action token, and the logits that it was chosen from.

    Args:
        ids: (rows, tokens), padded on either side.
        attention: (rows, tokens) bool, false on padding.
        actions: (rows, tokens) bool, true on the tokens to score. Never a row's first token.
        allowed: for each action, the tokens that sampling was limited to, if it was.

    Returns:
        Log-probabilities (rows, tokens) that line up with `ids` and are 0 away from the actions,
        and logits (actions, vocabulary) in the order of `ids[actions]`, perhaps in bfloat16.
    """
    scored = ActionLogits.of(model, ids, attention, actions, allowed)
    return scored.log_probs(temperature), scored.of_actions()


def plain_logits(model: Any, ids: Tensor, attention: Tensor, actions: Tensor) -> Tensor:
    """(actions, vocabulary): the logits that predict `ids[actions]`, from any causal model."""
    first = int(actions.any(dim=0).long().argmax())
    # The logits at position t predict token t + 1, so the last token need not be read.
    logits, _ = last_logits(
        model,
        ids.shape[1] - first,
        input_ids=ids[:, :-1],
        attention_mask=attention[:, :-1].long(),
        position_ids=position_ids(attention[:, :-1]),
        use_cache=False,
    )
    return logits[actions[:, first:]]
