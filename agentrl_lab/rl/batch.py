"""A step's episodes as tensors, a row for each training sample."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from agentrl_lab.lm.batch import Batch, pad
from agentrl_lab.lm.choices import Allowed
from agentrl_lab.lm.fast.packing import split_for
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.rollout.masks import action_masks, action_spans, with_observations
from agentrl_lab.rollout.trajectory import Episode

Index = tuple[Tensor, slice]


@dataclass(frozen=True)
class RolloutBatch:
    """The samples: whole conversations, or single turns.

    Attributes:
        tokens: the ids, with the masks of real tokens and of actions.
        log_probs: (rows, tokens), the sampler's.
        reply_ends: (rows, tokens), true on the last token of each reply that a row trains.
        allowed: for each row and each of its actions, the tokens that sampling was limited to.
        is_sampled: false if observations count as actions, since no sampler wrote those.
        is_stale: whether the sampler's weights may be older than the trainer's.
    """

    tokens: Batch
    log_probs: Tensor
    reply_ends: Tensor
    allowed: list[list[Allowed]]
    n_episodes: int
    temperature: float
    is_sampled: bool
    is_stale: bool = False

    @classmethod
    def of(
        cls,
        episodes: Sequence[Episode],
        device: torch.device,
        temperature: float = 1.0,
        unit: Literal["trajectory", "turn"] = "trajectory",
        mask_observations: bool = True,
    ) -> "RolloutBatch":
        ids, masks, log_probs, ends, allowed = [], [], [], [], []
        for seat in (seat for episode in episodes for seat in episode.trajectories):
            spans = action_spans(seat.actions)
            lasts = {end - 1 for _, end in spans}
            actions = (place for place, acted in enumerate(seat.actions) if acted)
            limits = dict(zip(actions, seat.allowed, strict=False))
            for mask in action_masks(spans, unit == "turn"):
                mask = mask if mask_observations else with_observations(mask)
                ids.append(seat.tokens[: len(mask)])
                masks.append(mask)
                log_probs.append(seat.log_probs[: len(mask)])
                ends.append([trained and place in lasts for place, trained in enumerate(mask)])
                allowed.append([limits.get(place, []) for place, on in enumerate(mask) if on])
        batch, n_episodes = Batch.of(ids, device, masks), sum(bool(e.seats) for e in episodes)
        sampled = pad(log_probs, device) * batch.actions
        ended = pad(ends, device)
        return cls(batch, sampled, ended, allowed, n_episodes, temperature, mask_observations)

    def shuffled_rows(self, groups: Sequence[Sequence[Episode]]) -> Tensor:
        """Where contexts are replaced, a group's rows stay together: they meet the same ones."""
        order, device = torch.randperm(len(self.log_probs)), self.log_probs.device
        sizes = [sum(len(episode.trajectories) for episode in group) for group in groups]
        has_contexts = any(seat.earlier for g in groups for e in g for seat in e.seats.values())
        if has_contexts and sum(sizes) == len(order):
            places = torch.randperm(len(groups)).repeat_interleave(torch.tensor(sizes))
            order = order[places[order].argsort(stable=True)]
        return order.to(device)

    def logits(self, model: Any, at: Index, micro: Batch) -> ActionLogits:
        """The logits of a micro-batch's actions, under the limits that they were sampled with."""
        allowed = [tokens for row in at[0].tolist() for tokens in self.allowed[row]]
        return ActionLogits.of(model, micro.ids, micro.attention, micro.actions, allowed)

    @torch.no_grad()
    def per_token(
        self, compute: Callable[[Index, Batch], Tensor], parts: Iterable[tuple[Index, Batch]]
    ) -> Tensor:
        """Fill a (rows, tokens) table, one micro-batch at a time."""
        table = torch.zeros_like(self.log_probs)
        for at, micro in parts:
            table[at] = compute(at, micro)
        return table

    def log_probs_under(self, model: Any, max_tokens: int) -> Tensor:
        rows = torch.arange(len(self.log_probs), device=self.log_probs.device)
        parts = split_for(model, self.tokens, max_tokens, rows)
        return self.per_token(
            lambda at, rows: self.logits(model, at, rows).log_probs(self.temperature), parts
        )

    def kl(self, reference_log_probs: Tensor) -> float:
        """Mean KL divergence per episode, in nats. Always by k1, so that runs can be compared."""
        return (self.log_probs - reference_log_probs).sum().item() / self.n_episodes


@dataclass(frozen=True)
class Experience:
    """All that a step's updates hold fixed. (rows, tokens), or None where it is not needed."""

    rollouts: RolloutBatch
    advantages: Tensor
    returns: Tensor
    old_log_probs: Tensor | None
    old_values: Tensor | None
    reference_log_probs: Tensor | None
