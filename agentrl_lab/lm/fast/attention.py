"""softmax(scale × Q Kᵀ + mask) V, by whichever way is quickest for its shape and hardware."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from agentrl_lab.lm.batch import micro_batches
from agentrl_lab.lm.fast.recomputation import recomputed

SHORT = 1024  # keys, up to which a whole table of attention weights is small
MANY_NUMBERS = 2**21
GPU_SLACK = 256  # keys of padding that cost a GPU less than launching more kernels


def as_mask(sees: Tensor, dtype: torch.dtype) -> Tensor:
    """(rows, queries, keys) bool -> (rows, 1, queries, keys), to add to the scores."""
    return torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, -torch.inf)[:, None]


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Each (rows, heads, tokens, size) -> (rows * queries, heads * size)."""
    if not values.is_cpu:
        inputs = queries, keys, values, mask, scale
        # Many copied keys would take more memory than all else that attention keeps.
        is_large = keys.numel() > MANY_NUMBERS
        mixed = recomputed(_with_copied_heads, *inputs) if is_large else _with_copied_heads(*inputs)
    elif values.dtype == torch.bfloat16 and keys.shape[2] <= SHORT:
        # PyTorch's fused kernel gains nothing from bfloat16 on a CPU, and plain products do.
        # Their tables of weights are large, so the backward pass computes them again.
        mixed = recomputed(_by_products, queries * scale, keys, values, mask)
    else:
        shared = keys.shape[1] < queries.shape[1]
        mixed = scaled_dot_product_attention(
            queries, keys, values, mask, scale=scale, enable_gqa=shared
        )
    return mixed.transpose(1, 2).flatten(2).flatten(0, 1)


def _with_copied_heads(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float
) -> Tensor:
    """With shared heads, CUDA would often fall back on a kernel that keeps the whole table."""
    copies = queries.shape[1] // keys.shape[1]
    keys, values = (x.repeat_interleave(copies, dim=1) for x in (keys, values))
    return scaled_dot_product_attention(queries, keys, values, mask, scale=scale)


def _by_products(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    rows, heads, tokens, size = queries.shape
    grouped = (rows, keys.shape[1], -1)
    scores = queries.reshape(*grouped, size) @ keys.mT
    weights = (scores.view(rows, heads, tokens, -1) + mask).softmax(dim=-1)
    return (weights.view(*grouped, keys.shape[2]) @ values).view(queries.shape)


class TreeAttention:
    """Attention within packed trees. Token k is seen by the tokens from k to `ends[k]` - 1.

    The queries are cut into blocks, and a block is given only the keys that it can see. So the work
    grows with the length of a sequence, and not with the number of tokens that are packed.
    """

    def __init__(self, queries: Tensor, ends: Tensor, block: int, like: Tensor) -> None:
        """`queries` are in rising order. `like` has the dtype and the device of the work."""
        count, tokens = len(queries), torch.arange(len(ends))
        blocks = torch.cat([queries, queries[-1].repeat(-count % block)]).view(-1, block)
        # A key is seen by a block if it is seen by the block's first query at or after it.
        nearest = torch.searchsorted(blocks, tokens.repeat(len(blocks), 1)).clamp_(max=block - 1)
        nearest = blocks.gather(1, nearest)
        seen = (tokens <= nearest) & (nearest < ends)
        n_seen = seen.sum(dim=1)
        seen_first = (~seen).byte().argsort(dim=1, stable=True)

        # Blocks with about as many keys are computed together. Unseen keys pad the shorter ones.
        groups = micro_batches((n_seen + (0 if like.is_cpu else GPU_SLACK)).tolist(), 2**31)
        keys = [seen_first[group, : n_seen[group[0]]] for group in groups]
        self._masks = []
        for group, its_keys in zip(groups, keys, strict=True):
            q, k = blocks[group][:, :, None], its_keys[:, None]
            self._masks.append(as_mask(((k <= q) & (q < ends[k])).to(like.device), like.dtype))
        order = torch.tensor([number for group in groups for number in group])
        self._queries = blocks[order].flatten().to(like.device)
        self._keys = torch.cat([each.flatten() for each in keys]).to(like.device)
        places = order.argsort()[:, None] * block + torch.arange(block)
        self._places = places.flatten()[:count].to(like.device)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """Each (all tokens, heads, size) -> (queries, heads * size)."""

        def grouped(x: Tensor, index: Tensor, dim: int) -> list[Tensor]:
            shapes = [(len(mask), mask.shape[dim]) for mask in self._masks]
            parts = x.flatten(1).index_select(0, index).split([a * b for a, b in shapes])
            pairs = zip(parts, shapes, strict=True)
            return [part.view(*shape, *x.shape[1:]).transpose(1, 2) for part, shape in pairs]

        inputs = zip(
            grouped(queries, self._queries, dim=2),
            grouped(keys, self._keys, dim=3),
            grouped(values, self._keys, dim=3),
            self._masks,
            strict=True,
        )
        return torch.cat([attend(*each, scale) for each in inputs]).index_select(0, self._places)
