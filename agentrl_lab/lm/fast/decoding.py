"""Run a model a token at a time over many texts, doing no work twice.

The KV cache keeps each layer's keys and values, so that a new token costs one position's work.
Texts that are equal so far share one row of the batch, and part when they differ.
"""

from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agentrl_lab.errors import UserError
from agentrl_lab.lm.fast.cache import InPlaceCache, Memory
from agentrl_lab.lm.fast.lean import is_lean, lean_hidden, to_logits
from agentrl_lab.lm.fast.tiles import Tiles, as_usual, tiles_pay
from agentrl_lab.lm.logprobs import last_logits, position_ids
from agentrl_lab.lm.precision import dtype_of
from agentrl_lab.utils.threads import one_thread

NARROW = 128  # a width up to which one token is too little work to share among threads


class Decoder:
    """Reads the texts at once. After that `logits` is (texts, vocabulary), for their next token."""

    def __init__(
        self,
        model: Any,
        texts: Sequence[Sequence[int]],
        memories: Sequence[Memory | None],
        expected_tokens: int = 0,
    ) -> None:
        self.model, self._lean = model, is_lean(model)
        tiled = self._lean and tiles_pay(model, expected_tokens)
        self._apply = Tiles(dtype_of(model)) if tiled else as_usual
        known = [memory or Memory() for memory in memories]
        keys = [(memory.n_tokens, *text) for text, memory in zip(texts, known, strict=True)]
        firsts, self._rows = _distinct(keys)
        known = [known[text] for text in firsts]
        unread = [
            texts[text][memory.n_tokens :] for text, memory in zip(firsts, known, strict=True)
        ]
        # Padding goes on the left, so that every row's next token lands in the same column.
        tensors = [torch.tensor(tokens, device=model.device) for tokens in unread]
        ids = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side="left")
        counts = torch.tensor([memory.n_tokens for memory in known], device=model.device)
        past = torch.arange(int(counts.max()), 0, -1, device=model.device) <= counts[:, None]
        self._attention = torch.cat([past, ids >= 0], dim=1).long()
        self._cache: Any = None  # other models bring their own, and so keep no memories
        if self._lean:
            self._cache = InPlaceCache(model, known, len(texts), ids.shape[1])
        self._run(ids.clamp(min=0))
        if self._cache is None:
            raise UserError(f"{type(model).__name__} keeps no KV cache, which the sampler needs.")

    def remember(self, text: int, memory: Memory) -> None:
        """Add what has been read of one text to its memory."""
        if self._lean:
            row = self._rows[text]
            new = int(self._attention[row].sum()) - memory.n_tokens
            memory.parts.append(self._cache.latest(row, new))

    def extend(self, texts: Sequence[int], tokens: Sequence[int]) -> None:
        """Go on with these texts only, each longer by one token."""
        branches = [(self._rows[text], token) for text, token in zip(texts, tokens, strict=True)]
        order = _with_fewest_moves(list(dict.fromkeys(branches)))
        places = {branch: row for row, branch in enumerate(order)}
        self._rows = [places[branch] for branch in branches]
        sources, ids = torch.tensor(order, device=self.model.device).unbind(dim=1)
        self._cache.reorder_cache(sources)
        self._attention = torch.nn.functional.pad(self._attention[sources], (0, 1), value=1)
        narrow = self._lean and self.model.config.hidden_size <= NARROW
        with one_thread() if narrow else nullcontext():
            self._run(ids[:, None])

    def _run(self, ids: Tensor) -> None:
        attention, count = self._attention, ids.shape[1]
        positions = position_ids(attention)[:, -count:]
        if self._lean:
            columns = torch.arange(attention.shape[1], device=ids.device)
            own = columns[-count:, None]
            # Padding sees itself, since attending to nothing gives NaN.
            sees = (attention.bool()[:, None] & (columns <= own)) | (columns == own)
            last = torch.full_like(ids[:, :1], count - 1)
            hidden = lean_hidden(self.model, ids, positions, sees, last, self._cache, self._apply)
            logits = to_logits(self.model, hidden, self._apply).float()
        else:
            inputs = {"input_ids": ids, "attention_mask": attention, "position_ids": positions}
            logits, self._cache = last_logits(
                self.model, 1, **inputs, cache=self._cache, use_cache=True
            )
        if logits.sum().isnan():
            raise UserError("The model's outputs are NaN. If it was training, lower optim.lr.")
        self.logits = logits[self._rows, 0]


def _distinct(keys: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """Where each distinct key first stands, and for every key the number of its distinct one."""
    seen: dict[Hashable, tuple[int, int]] = {}
    numbers = [seen.setdefault(key, (len(seen), place))[0] for place, key in enumerate(keys)]
    return [place for _, place in seen.values()], numbers


def _with_fewest_moves(branches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order (row, token) pairs so that most stay in their row, since a move copies its cache."""
    staying = {row: (row, token) for row, token in branches if row < len(branches)}
    moving = (branch for branch in branches if staying.get(branch[0]) != branch)
    return [staying.get(row) or next(moving) for row in range(len(branches))]
