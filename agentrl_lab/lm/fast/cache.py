"""A KV cache that changes in place, and that a conversation can keep between its turns.

transformers' own copies all of its keys and values to append one token or to drop one row. On a
CPU that can cost as much as the model itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from agentrl_lab.lm.fast.attention import as_mask, attend
from agentrl_lab.lm.fast.lean import Lean

SPARE_TOKENS = 64


@dataclass(eq=False)
class KVCache:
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

    Rows are padded on the left, so that every row's next token lands in the same column.

    Attributes:
        opening: the keys and values of tokens that come before every row, held once.
        lengths: how many tokens each row has read, the opening included.
    """

    def __init__(self, lean: Lean, opening: Tensor | None, max_rows: int) -> None:
        self.lean, self.opening, self._max_rows = lean, opening, max_rows
        self._n_opening = 0 if opening is None else opening.shape[3]
        self.lengths: list[int] = []

    def read(self, texts: Sequence[Sequence[int]], known: Sequence[Sequence[Tensor]]) -> Tensor:
        """Start a row for each text, and return its last hidden state, (rows, width).

        Args:
            known: for each, the keys and values of the tokens that follow the opening, in parts.
        """
        lean, device = self.lean, self.lean.device
        self.lengths = [len(text) for text in texts]
        self._end = end = max(self.lengths) - self._n_opening
        shape = len(lean.layers), 2, self._max_rows, lean.kv_heads, end + SPARE_TOKENS, lean.size
        self._room = torch.empty(shape, dtype=lean.dtype, device=device)
        unread = []
        for row, (text, parts) in enumerate(zip(texts, known, strict=True)):
            start = end - len(text) + self._n_opening
            self._room[:, :, row, :, :start] = 0  # masking would not hide a NaN left there
            for part in parts:
                self._room[:, :, row, :, start : start + part.shape[3]] = part
                start += part.shape[3]
            unread.append(text[start - end :])
        self._rotations = lean.rotations(self._n_opening + end + SPARE_TOKENS)
        lengths, counts = torch.tensor([self.lengths, list(map(len, unread))], device=device)
        columns, width = torch.arange(end + SPARE_TOKENS, device=device), max(map(len, unread))
        real = columns >= (end + self._n_opening - lengths)[:, None]
        self._padding = as_mask(real[:, None], lean.dtype)

        # Only attention needs the unread tokens as a table, in which they too end in one column.
        rows, places = (columns[:width] >= width - counts[:, None]).nonzero().unbind(1)
        own = columns[end - width : end, None]
        # Padding sees itself, since attending to nothing gives NaN.
        sees = (real[:, None, :end] & (columns[:end] <= own)) | (columns[:end] == own)
        mask = as_mask(pad(sees, (self._n_opening, 0), value=True), lean.dtype)
        lasts, cells = counts.cumsum(0) - 1, rows * width + places
        tokens = cells.new_zeros(len(texts) * width)
        tokens[cells] = torch.arange(len(cells), device=device)
        written = places + end - width

        def attention(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            held = self._room[layer, :, : len(texts), :, :end]
            held[0, rows, :, written], held[1, rows, :, written] = keys, values
            if layer == len(lean.layers) - 1:
                return self._attend_from_last(layer, queries[lasts], *held)
            if self.opening is not None:
                opening = self.opening[layer, :, None].expand(-1, len(texts), -1, -1, -1)
                held = torch.cat([opening, held], dim=3)
            table = queries.index_select(0, tokens).unflatten(0, (-1, width)).transpose(1, 2)
            return attend(table, held[0], held[1], mask, lean.scale).index_select(0, cells)

        self._mask = self._padding[..., :end]
        ids = torch.tensor([token for text in unread for token in text], device=device)
        return lean.hidden(ids, self._rotations[lengths[rows] - width + places], attention, lasts)

    def extend(self, sources: Sequence[int], tokens: Sequence[int]) -> Tensor:
        """Make row i what row `sources[i]` was, and add `tokens[i]`. Returns (rows, width)."""
        if self._end == self._room.shape[4]:
            more = self._end // 2
            self._room = pad(self._room, (0, 0, 0, more))
            self._padding = pad(self._padding, (0, more))
            self._rotations = self.lean.rotations(len(self._rotations) + more)
        if list(sources) != list(range(len(self.lengths))):
            self._move(sources)
        ids, positions = torch.tensor([tokens, self.lengths], device=self.lean.device)
        self.lengths = [length + 1 for length in self.lengths]
        self._end += 1
        self._mask = self._padding[..., : self._end]
        room = self._room[:, :, : len(tokens)]
        # Cut into layers all at once, since at this size an operation costs more than its work.
        held = room[:, :, :, :, : self._end].flatten(0, 1).unbind()
        newest = room[:, :, :, :, self._end - 1].flatten(0, 1).unbind()

        def attention(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            newest[2 * layer].copy_(keys)
            newest[2 * layer + 1].copy_(values)
            return self._attend_from_last(layer, queries, held[2 * layer], held[2 * layer + 1])

        return self.lean.hidden(ids, self._rotations.index_select(0, positions), attention, None)

    def latest(self, row: int, count: int) -> Tensor:
        """A copy of one row's last tokens, for a `KVCache`."""
        return self._room[:, :, row, :, self._end - count : self._end].clone()

    def _move(self, sources: Sequence[int]) -> None:
        held = self._room[:, :, :, :, : self._end]
        moves = {row: source for row, source in enumerate(sources) if source != row}
        copies = {
            source: held[:, :, source].clone() for source in moves.values() if source in moves
        }
        for row, source in moves.items():
            held[:, :, row] = copies[source] if source in copies else held[:, :, source]
        self._padding = self._padding[list(sources)]
        self.lengths = [self.lengths[source] for source in sources]

    def _attend_from_last(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        """For one query in each row, (rows, heads, size), which sees all that the row holds."""
        rows, scale = len(keys), self.lean.scale
        # Heads that share their keys can pose as tokens of one head, which is quicker.
        queries = queries.unflatten(1, (self.lean.kv_heads, -1))
        if self.opening is None:
            mixed = scaled_dot_product_attention(queries, keys, values, self._mask, scale=scale)
            return mixed.reshape(rows, -1)
        # All rows read the opening in one product, so it comes from memory once.
        queries, (opening_keys, opening_values) = queries * scale, self.opening[layer]
        shared = torch.einsum("rhqs,hks->rhqk", queries, opening_keys)
        weights = torch.cat([shared, queries @ keys.mT + self._mask], dim=-1).softmax(dim=-1)
        mixed = torch.einsum("rhqk,hks->rhqs", weights[..., : self._n_opening], opening_values)
        return (mixed + weights[..., self._n_opening :] @ values).reshape(rows, -1)
