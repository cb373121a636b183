"""A KV cache that changes in place, and that a conversation can keep between its turns.

transformers' own copies all of its keys and values to append one token or to drop one row. On a
CPU that can cost as much as the model itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.lm.precision import dtype_of

SPARE_TOKENS = 64


@dataclass(eq=False)
class Memory:
    """What a model has read of one conversation. It is out of date once the weights change.

    Attributes:
        parts: keys and values, each (layers, 2, heads, tokens, size), one for each turn.
    """

    parts: list[Tensor] = field(default_factory=list)

    @property
    def n_tokens(self) -> int:
        return sum(part.shape[3] for part in self.parts)


class InPlaceCache:
    """All keys and values in one tensor, (layers, 2, rows, heads, tokens, size), with room left.

    It starts with a row for each memory, padded on the left, and room for `unread` more tokens.
    """

    def __init__(self, model: Any, memories: Sequence[Memory], max_rows: int, unread: int) -> None:
        layers, heads = model.base_model.layers, model.config.num_key_value_heads
        self.n_rows, self.n_tokens = len(memories), max(memory.n_tokens for memory in memories)
        shape = heads, self.n_tokens + unread + SPARE_TOKENS, layers[0].self_attn.head_dim
        dtype = dtype_of(model)
        self._room = torch.empty(len(layers), 2, max_rows, *shape, dtype=dtype, device=model.device)
        for row, memory in enumerate(memories):
            start = self.n_tokens - memory.n_tokens
            self._room[:, :, row, :, :start] = 0  # masking would not hide a NaN left there
            for part in memory.parts:
                self._room[:, :, row, :, start : start + part.shape[3]] = part
                start += part.shape[3]

    def update(self, keys: Tensor, values: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """Append to one layer, each (rows, heads, new tokens, size), and return all it holds."""
        end = self.n_tokens + keys.shape[2]
        all_keys, all_values = self._room[layer, :, : self.n_rows, :, :end]
        all_keys[:, :, self.n_tokens :], all_values[:, :, self.n_tokens :] = keys, values
        if layer == len(self._room) - 1:
            self.n_tokens = end
        return all_keys, all_values

    def latest(self, row: int, count: int) -> Tensor:
        """A copy of one row's last tokens, for a `Memory`."""
        return self._room[:, :, row, :, self.n_tokens - count : self.n_tokens].clone()

    def reorder_cache(self, sources: Tensor) -> None:
        """Make row i what row `sources[i]` was, with room for another token."""
        tokens, self.n_rows = self.n_tokens, len(sources)
        if tokens == self._room.shape[4]:
            self._room = torch.nn.functional.pad(self._room, (0, 0, 0, tokens // 2))
        held = self._room[:, :, :, :, :tokens]
        moves = {row: source for row, source in enumerate(sources.tolist()) if source != row}
        copies = {
            source: held[:, :, source].clone() for source in moves.values() if source in moves
        }
        for row, source in moves.items():
            held[:, :, row] = copies.get(source, held[:, :, source])
