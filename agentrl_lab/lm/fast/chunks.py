"""Work through logits a few rows at a time, so that the temporary tensors stay small.

Whole, each step of a log-softmax over a large vocabulary would take hundreds of megabytes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

FEW = 2**21  # logits, which are quickest to take whole
# Logits at a time. A CPU wants them to fit its cache, and a GPU wants few, large operations.
CPU_CHUNK, GPU_CHUNK = 2**18, 2**25


def in_chunks(function: Callable[..., Tensor], logits: Tensor, *more: Tensor) -> Tensor:
    """`function(logits.float(), *more)`, for a function that gives one number for each row."""
    if logits.numel() <= FEW:
        return function(logits.float(), *more)
    rows = max(1, (CPU_CHUNK if logits.is_cpu else GPU_CHUNK) // logits.shape[-1])

    def on_chunk(part: Tensor, at: slice) -> Tensor:
        return function(part.float(), *(each[at] for each in more))

    chunks = [slice(start, start + rows) for start in range(0, len(logits), rows)]
    return _Chunked.apply(logits, on_chunk, chunks)


def packed_loss(
    loss: Callable[[Tensor, Tensor, int], Tensor],
    logits: Tensor,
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
    return in_chunks(shares, logits.index_select(0, rows) if has_repeats else logits, labels).sum()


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
