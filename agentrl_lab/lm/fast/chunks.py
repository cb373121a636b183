"""Work through logits a few rows at a time, so that the temporary tensors stay small.

Whole, each step of a log-softmax over a large vocabulary would take hundreds of megabytes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from agentrl_lab.lm.choices import Allowed, restrict
from agentrl_lab.lm.fast.recomputation import recomputed

FEW = 2**21  # logits, which are quickest to take whole
MANY = 2**26  # logits, which are never all held
# Logits at a time. A CPU wants them to fit its cache, and a GPU wants few, large operations.
CPU_CHUNK, GPU_CHUNK = 2**18, 2**25


@dataclass(frozen=True)
class Deferred:
    """Logits that are made a piece at a time as they are used, and again in the backward pass.

    Attributes:
        allowed: for each row, the tokens that it is limited to. Empty if none is limited.
    """

    hidden: Tensor
    head: Callable[[Tensor], Tensor]
    allowed: Sequence[Allowed]
    vocabulary: int

    @property
    def is_large(self) -> bool:
        return len(self) * self.vocabulary > MANY * (1 if self.hidden.is_cpu else 4)

    def __len__(self) -> int:
        return len(self.hidden)

    def __getitem__(self, rows: Tensor) -> "Deferred":
        allowed = [self.allowed[row] for row in rows.tolist()] if self.allowed else []
        return replace(self, hidden=self.hidden.index_select(0, rows), allowed=allowed)

    def whole(self) -> Tensor:
        return restrict(self.head(self.hidden), self.allowed)


Logits = Tensor | Deferred


def whole(logits: Logits) -> Tensor:
    return logits.whole() if isinstance(logits, Deferred) else logits


def in_chunks(function: Callable[..., Tensor], logits: Logits, *more: Tensor) -> Tensor:
    """`function(logits.float(), *more)`, for a function that gives one number for each row."""
    if isinstance(deferred := logits, Deferred):

        def on_piece(rows: Tensor) -> Tensor:
            return in_chunks(function, deferred[rows].whole(), *(each[rows] for each in more))

        rows = torch.arange(len(logits), device=deferred.hidden.device)
        pieces = rows.split(max(1, MANY // 4 // deferred.vocabulary))
        return torch.cat([recomputed(on_piece, piece) for piece in pieces])
    assert isinstance(logits, Tensor)
    if logits.numel() <= FEW:
        return function(logits.float(), *more)
    count = max(1, (CPU_CHUNK if logits.is_cpu else GPU_CHUNK) // logits.shape[-1])

    def on_chunk(part: Tensor, at: slice) -> Tensor:
        return function(part.float(), *(each[at] for each in more))

    chunks = [slice(start, start + count) for start in range(0, len(logits), count)]
    return _Chunked.apply(logits, on_chunk, chunks)


def packed_loss(
    loss: Callable[[Tensor, Tensor, int], Tensor],
    logits: Logits,
    rows: Tensor,
    labels: Tensor,
    n_tokens: int,
) -> Tensor:
    """A loss with the arguments of `sft_loss`, where `logits[rows]` predict `labels`."""

    def shares(part: Tensor, its_labels: Tensor) -> Tensor:
        # As one sequence, in which each label stands one place after its logits.
        total = loss(pad(part, (0, 0, 0, 1))[None], pad(its_labels, (1, 0))[None], n_tokens)
        return total.expand(len(part)) / len(part)

    has_repeats = len(rows) > len(logits)  # otherwise `rows` is 0, 1, 2, …
    return in_chunks(shares, logits[rows] if has_repeats else logits, labels).sum()


class _Chunked(torch.autograd.Function):
    """Keeps nothing but the logits. The backward pass computes each chunk again."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, on_chunk: Callable[[Tensor, slice], Tensor], chunks: list[slice]
    ) -> Tensor:
        ctx.save_for_backward(logits)
        ctx.on_chunk, ctx.chunks = on_chunk, chunks
        result = logits.new_empty(len(logits), dtype=torch.float32)
        for at in chunks:
            result[at] = on_chunk(logits[at], at)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor, None, None]:
        (logits,) = ctx.saved_tensors
        gradient = torch.empty_like(logits)
        for at in ctx.chunks:
            with torch.enable_grad():
                part = logits[at].detach().requires_grad_()
                (gradient[at],) = torch.autograd.grad(ctx.on_chunk(part, at), part, incoming[0][at])
        return gradient, None, None
