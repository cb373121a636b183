"""A KV cache that changes in place, and that a conversation can keep between its turns.

transformers' own copies all of its keys and values to append one token or to drop one row. On a
CPU that can cost as much as the model itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from agentrl_lab.lm.batch import to_device
from agentrl_lab.lm.fast.allocator import keep_only_small_blocks
from agentrl_lab.lm.fast.attention import as_mask, attend
from agentrl_lab.lm.fast.graphs import Replay, keeps_shapes
from agentrl_lab.lm.fast.lean import Lean

SPARE_TOKENS = 64
SMALL = 2**27  # numbers, up to which a cache is one tensor
# Tokens × width that are read at once. The temporary tensors are about ten times that.
CPU_PIECE, GPU_PIECE = 2**21, 2**25


@dataclass(eq=False)
class KVCache:
    """What a model has read of one conversation. It is out of date once the weights change.

    Attributes:
        parts: keys and values, each (layers, 2, heads, tokens, size), one for each turn.
        state: in their place, off the fast path: the model's own cache, and how much it has read.
    """

    parts: list[Tensor] = field(default_factory=list)
    state: tuple[Any, int] | None = None

    @property
    def n_tokens(self) -> int:
        return self.state[1] if self.state else sum(part.shape[3] for part in self.parts)

    def first(self, count: int) -> "KVCache":
        """A cache of at most this many tokens. A model's own state cannot be wound back."""
        if self.state:
            return KVCache(state=self.state if self.n_tokens <= count else None)
        start = KVCache()
        for part in self.parts:
            if (left := count - start.n_tokens) > 0:
                start.parts.append(part if part.shape[3] <= left else part[:, :, :, :left].clone())
        return start


class InPlaceCache:
    """All keys and values, as (layers, 2, rows, heads, tokens, size), with room left.

    Rows are padded on the left, so that every row's next token lands in the same column. A large
    cache has a tensor for each layer, so that resizing it never holds two copies of the whole.

    Attributes:
        opening: the keys and values of tokens that come before every row, held once.
        lengths: how many tokens each row has read, the opening included.
    """

    def __init__(self, lean: Lean, opening: Tensor | None) -> None:
        self.lean, self.opening = lean, opening
        self._n_opening = 0 if opening is None else opening.shape[3]
        self.lengths: list[int] = []
        self._replay = Replay() if keeps_shapes(lean.device) else None

    def read(
        self, texts: Sequence[Sequence[int]], known: Sequence[Sequence[Tensor]], max_rows: int
    ) -> Tensor:
        """Start a row for each text, and return its last hidden state, (rows, width).

        Args:
            known: for each, the keys and values of the tokens that follow the opening, in parts.
            max_rows: how many rows these may part into.
        """
        lean, device = self.lean, self.lean.device
        self.lengths = [len(text) for text in texts]
        self._end = end = max(self.lengths) - self._n_opening
        shape = torch.Size([2, max_rows, lean.kv_heads, end + SPARE_TOKENS, lean.size])
        self._depth = depth = lean.n_layers if lean.n_layers * shape.numel() <= SMALL else 1
        if depth < lean.n_layers:
            keep_only_small_blocks()
        self._rooms = [self._new_room(*shape[1:]) for _ in range(lean.n_layers // depth)]
        unread = []
        for row, (text, parts) in enumerate(zip(texts, known, strict=True)):
            for number, room in enumerate(self._rooms):
                start = end - len(text) + self._n_opening
                room[:, :, row, :, :start] = 0  # masking would not hide a NaN left there
                for part in parts:
                    layers = part[number * depth : (number + 1) * depth]
                    room[:, :, row, :, start : start + part.shape[3]] = layers
                    start += part.shape[3]
            unread.append(text[start - end :])
        self._rotations = lean.rotations(self._n_opening + end + SPARE_TOKENS)
        firsts = to_device([end + self._n_opening - length for length in self.lengths], device)
        real = torch.arange(end + SPARE_TOKENS, device=device) >= firsts[:, None]
        self._padding = as_mask(real[:, None], lean.dtype)

        piece = (CPU_PIECE if device.type == "cpu" else GPU_PIECE) // lean.width
        count = max(1, piece // max(map(len, unread)))
        some = [slice(row, min(row + count, len(texts))) for row in range(0, len(texts), count)]
        return torch.cat([self._read(at, unread[at], real[at]) for at in some])

    def _read(self, at: slice, unread: Sequence[Sequence[int]], real: Tensor) -> Tensor:
        lean, device, end = self.lean, self.lean.device, self._end
        lengths, counts = to_device([self.lengths[at], list(map(len, unread))], device)
        columns, width = torch.arange(end, device=device), max(map(len, unread))

        # Only attention needs the unread tokens as a table, in which they too end in one column.
        rows, places = (columns[:width] >= width - counts[:, None]).nonzero().unbind(1)
        own = columns[end - width :, None]
        # Padding sees itself, since attending to nothing gives NaN.
        sees = (real[:, None, :end] & (columns <= own)) | (columns == own)
        mask = as_mask(pad(sees, (self._n_opening, 0), value=True), lean.dtype)
        lasts, cells = counts.cumsum(0) - 1, rows * width + places
        tokens = cells.new_zeros(len(unread) * width)
        tokens[cells] = torch.arange(len(cells), device=device)
        written = places + end - width

        def attention(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            held = self._rooms[layer // self._depth][layer % self._depth, :, at, :, :end]
            held[0, rows, :, written], held[1, rows, :, written] = keys, values
            if layer == lean.n_layers - 1:
                padding = self._padding[at, ..., :end]
                return self._attend_from_last(layer, queries[lasts], held[0], held[1], padding)
            if self.opening is not None:
                opening = self.opening[layer, :, None].expand(-1, len(unread), -1, -1, -1)
                held = torch.cat([opening, held], dim=3)
            table = queries.index_select(0, tokens).unflatten(0, (-1, width)).transpose(1, 2)
            return attend(table, held[0], held[1], mask, lean.scale).index_select(0, cells)

        ids = to_device([token for text in unread for token in text], device)
        return lean.hidden(ids, self._rotations[lengths[rows] - width + places], attention, lasts)

    def extend(self, sources: Sequence[int], tokens: Sequence[int], max_rows: int) -> Tensor:
        """Make row i what row `sources[i]` was, and add `tokens[i]`. Returns (rows, width)."""
        if list(sources) != list(range(len(self.lengths))):
            self._move(sources)
        _, _, n_rows, _, n_columns, _ = self._rooms[0].shape
        if self._end == n_columns:
            self._resize(max_rows, n_columns + max(SPARE_TOKENS, n_columns // 4))
        elif self._depth == 1 and 3 * max_rows <= 2 * n_rows:
            self._resize(max_rows, n_columns)
        positions, self.lengths = self.lengths, [length + 1 for length in self.lengths]
        self._end = end = self._end + 1
        if self._replay:
            spare = [0] * (self._rooms[0].shape[2] - len(tokens))
            ids = [*tokens, *spare]
            numbers = to_device([ids, positions + spare, [end - 1] * len(ids)], self.lean.device)
            padding = pad(self._padding, (0, 0, 0, 0, 0, 0, 0, len(spare)))
            return self._replay(self._step_in_whole_rooms, numbers, padding)[: len(tokens)]
        return self._step(to_device([tokens, positions], self.lean.device))

    def _step(self, numbers: Tensor) -> Tensor:
        (ids, positions), end = numbers, self._end
        padding = self._padding[..., :end]
        # Cut into layers all at once, since at this size an operation costs more than its work.
        rooms = [room[:, :, : len(ids)].flatten(0, 1) for room in self._rooms]
        held = [each for room in rooms for each in room[:, :, :, :end].unbind()]
        newest = [each for room in rooms for each in room[:, :, :, end - 1].unbind()]

        def attention(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            newest[2 * layer].copy_(keys)
            newest[2 * layer + 1].copy_(values)
            keys, values = held[2 * layer : 2 * layer + 2]
            return self._attend_from_last(layer, queries, keys, values, padding)

        return self.lean.hidden(ids, self._rotations.index_select(0, positions), attention, None)

    def _step_in_whole_rooms(self, numbers: Tensor, padding: Tensor) -> Tensor:
        """The same, with the spare rows and columns too, so that every token has equal shapes."""
        ids, positions, column = numbers[0], numbers[1], numbers[2, :1]
        is_spare = torch.arange(padding.shape[3], device=ids.device) > column
        padding = padding.masked_fill(is_spare, -torch.inf)

        def attention(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            held = self._rooms[layer // self._depth][layer % self._depth]
            held.index_copy_(3, column, torch.stack([keys, values])[:, :, :, None])
            return self._attend_from_last(layer, queries, held[0], held[1], padding)

        return self.lean.hidden(ids, self._rotations.index_select(0, positions), attention, None)

    def latest(self, row: int, count: int) -> Tensor:
        """A copy of one row's last tokens, for a `KVCache`."""
        return torch.cat(
            [room[:, :, row, :, self._end - count : self._end] for room in self._rooms]
        )

    def _new_room(self, *shape: int) -> Tensor:
        make = torch.zeros if self._replay else torch.empty  # a mask would not hide a NaN
        return make(self._depth, 2, *shape, dtype=self.lean.dtype, device=self.lean.device)

    def _resize(self, n_rows: int, n_columns: int) -> None:
        """Rows that have finished give their memory back."""
        self._replay = self._replay and Replay()
        used = slice(None), slice(None), slice(len(self.lengths)), slice(None), slice(self._end)
        for number, old in enumerate(self._rooms):
            new = self._new_room(n_rows, old.shape[3], n_columns, old.shape[5])
            new[used] = old[used]
            self._rooms[number] = new
        self._padding = pad(self._padding, (0, n_columns - self._padding.shape[3]))
        self._rotations = self.lean.rotations(self._n_opening + n_columns)

    def _move(self, sources: Sequence[int]) -> None:
        moves = {row: source for row, source in enumerate(sources) if source != row}
        for room in self._rooms if moves else []:
            held = room[:, :, :, :, : self._end]
            copies = {row: held[:, :, row].clone() for row in moves.values() if row in moves}
            for row, source in moves.items():
                held[:, :, row] = copies[source] if source in copies else held[:, :, source]
        self._padding = self._padding.index_select(0, to_device(sources, self.lean.device))
        self.lengths = [self.lengths[source] for source in sources]

    def _attend_from_last(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, padding: Tensor
    ) -> Tensor:
        """For one query in each row, (rows, heads, size), which sees all that the row holds."""
        rows, scale = len(keys), self.lean.scale
        # Heads that share their keys can pose as tokens of one head, which is quicker.
        queries = queries.unflatten(1, (self.lean.kv_heads, -1))
        if self.opening is None:
            mixed = scaled_dot_product_attention(queries, keys, values, padding, scale=scale)
            return mixed.reshape(rows, -1)
        # All rows read the opening in one product, so it comes from memory once.
        queries, (opening_keys, opening_values) = queries * scale, self.opening[layer]
        shared = torch.einsum("rhqs,hks->rhqk", queries, opening_keys)
        weights = torch.cat([shared, queries @ keys.mT + padding], dim=-1).softmax(dim=-1)
        mixed = torch.einsum("rhqk,hks->rhqs", weights[..., : self._n_opening], opening_values)
        return (mixed + weights[..., self._n_opening :] @ values).reshape(rows, -1)
