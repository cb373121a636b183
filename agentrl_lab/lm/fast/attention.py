"""softmax(Q Kᵀ / √size + mask) V, by whichever way is quickest for its shape and hardware."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

SHORT = 1024  # keys, up to which a whole table of attention weights is small
BLOCK = 128  # queries


class Mask:
    """Which keys each query sees, given as (rows, queries, keys) bool. All layers share one."""

    def __init__(self, sees: Tensor, dtype: torch.dtype) -> None:
        self.added = torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, -torch.inf)[:, None]

    @cached_property
    def blocks(self) -> list[tuple[Tensor, Tensor]]:
        """For each block of queries, the keys that any of them sees, and the mask over those."""
        parts = self.added.split(BLOCK, dim=2)
        seen = [(part == 0).any(dim=(0, 1, 2)).nonzero()[:, 0] for part in parts]
        return [(keys, part[..., keys]) for keys, part in zip(seen, parts, strict=True)]


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Mask | None) -> Tensor:
    """Each (rows, heads, tokens, size) -> (rows, queries, heads * size). No mask means causal."""
    rows, heads, tokens, size = queries.shape
    if not values.is_cpu and (tokens > 1 or mask is None):
        # With shared heads, CUDA would often fall back on a kernel that keeps the whole table.
        keys, values = (x.repeat_interleave(heads // x.shape[1], dim=1) for x in (keys, values))
    shared = keys.shape[1] < heads
    if mask is None:
        mixed = scaled_dot_product_attention(
            queries, keys, values, is_causal=True, enable_gqa=shared
        )
    elif tokens == 1:
        # Heads that share their keys can pose as tokens of one head, which is quicker.
        queries = queries.reshape(rows, keys.shape[1], -1, size)
        return scaled_dot_product_attention(queries, keys, values, mask.added).reshape(rows, 1, -1)
    elif values.is_cpu and values.dtype == torch.bfloat16 and keys.shape[2] <= SHORT:
        # PyTorch's fused kernel gains nothing from bfloat16 on a CPU, and plain products do.
        # Their tables of weights are large, so the backward pass computes them again.
        mixed = checkpoint(_by_blocks, queries, keys, values, mask, use_reentrant=False)
    else:
        mixed = scaled_dot_product_attention(queries, keys, values, mask.added, enable_gqa=shared)
    return mixed.transpose(1, 2).flatten(2)


def _by_blocks(queries: Tensor, keys: Tensor, values: Tensor, mask: Mask) -> Tensor:
    """Skip the keys that a block cannot see: later tokens, and its group's other replies."""
    mixed = [
        _by_products(block, keys.index_select(2, seen), values.index_select(2, seen), added)
        for block, (seen, added) in zip(queries.split(BLOCK, dim=2), mask.blocks, strict=True)
    ]
    return torch.cat(mixed, dim=2)


def _by_products(queries: Tensor, keys: Tensor, values: Tensor, added: Tensor) -> Tensor:
    rows, heads, tokens, size = queries.shape
    grouped = (rows, keys.shape[1], -1)
    scores = (queries * size**-0.5).reshape(*grouped, size) @ keys.mT
    weights = (scores.view(rows, heads, tokens, -1) + added).softmax(dim=-1)
    return (weights.view(*grouped, keys.shape[2]) @ values).view(queries.shape)
