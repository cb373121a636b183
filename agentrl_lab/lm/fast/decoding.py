"""Run a model a token at a time over many texts, doing no work twice.

The KV cache keeps each layer's keys and values, so that a new token costs one position's work.
Texts that are equal so far share one row of the batch, and part when they differ.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.lm.batch import to_device
from agentrl_lab.lm.fast.cache import InPlaceCache, KVCache
from agentrl_lab.lm.fast.families import is_lean
from agentrl_lab.lm.fast.lean import NARROW, Lean
from agentrl_lab.lm.fast.packing import distinct, shared_length
from agentrl_lab.lm.fast.plain_rows import PlainRows
from agentrl_lab.lm.fast.products import for_decoding
from agentrl_lab.utils.threads import one_thread

Texts = Sequence[Sequence[int]]
LONG_OPENING = 6144  # tokens × width of a start that all texts share, from which it is held once


class Decoder:
    """Reads the texts at once. After that `logits` is (texts, vocabulary), for their next token."""

    def __init__(
        self, model: Any, texts: Texts, caches: Sequence[KVCache | None], expected_tokens: int = 0
    ) -> None:
        known = [cache or KVCache() for cache in caches]
        keys = [(cache.n_tokens, *text) for text, cache in zip(texts, known, strict=True)]
        firsts, self._rows = distinct(keys)
        self._model: _LeanRows | PlainRows = PlainRows(model)
        if is_lean(model):
            self._model = _LeanRows(model, len(texts), expected_tokens)
        self._take(self._model.read([texts[n] for n in firsts], [known[n] for n in firsts]))

    def remember(self, text: int, cache: KVCache) -> None:
        """Add what has been read of one text to its cache."""
        self._model.remember(self._rows[text], cache)

    def extend(self, texts: Sequence[int], tokens: Sequence[int]) -> None:
        """Go on with these texts only, each longer by one token."""
        branches = [(self._rows[text], token) for text, token in zip(texts, tokens, strict=True)]
        order = _with_fewest_moves(list(dict.fromkeys(branches)))
        places = {branch: row for row, branch in enumerate(order)}
        self._rows = [places[branch] for branch in branches]
        sources, chosen = zip(*order, strict=True)
        self._take(self._model.extend(sources, chosen, max_rows=len(texts)))

    def _take(self, logits: Tensor) -> None:
        if self._rows != list(range(len(logits))):
            logits = logits.index_select(0, to_device(self._rows, logits.device))
        self.logits = logits.float()


class _LeanRows:
    """A model on the fast path."""

    @torch.inference_mode()
    def __init__(self, model: Any, max_rows: int, expected_tokens: int) -> None:
        self.lean, self.max_rows = Lean(model, for_decoding(model, expected_tokens)), max_rows
        # In a narrow model, one token is too little work to share among threads.
        self._threads = one_thread if model.config.hidden_size <= NARROW else nullcontext
        self._copied: dict[int, Tensor] = {}

    @torch.inference_mode()
    def read(self, texts: Texts, caches: Sequence[KVCache]) -> Tensor:
        opening = self._opening(texts, caches)
        self.cache = InPlaceCache(self.lean, opening)
        known = [[part for part in cache.parts if part is not opening] for cache in caches]
        return self.lean.logits(self.cache.read(texts, known, self.max_rows))

    @torch.inference_mode()
    def extend(self, sources: Sequence[int], tokens: Sequence[int], max_rows: int) -> Tensor:
        self._copied.clear()
        with self._threads():
            return self.lean.logits(self.cache.extend(sources, tokens, max_rows))

    def remember(self, row: int, cache: KVCache) -> None:
        if not cache.parts and self.cache.opening is not None:
            cache.parts.append(self.cache.opening)
        if row not in self._copied:  # equal texts share one copy
            self._copied[row] = self.cache.latest(row, self.cache.lengths[row] - cache.n_tokens)
        cache.parts.append(self._copied[row])

    def _opening(self, texts: Texts, caches: Sequence[KVCache]) -> Tensor | None:
        """The keys and values of a long start that all texts share, such as a system prompt."""
        shortest = max(8, LONG_OPENING // self.lean.width)
        if any(cache.parts for cache in caches):
            first = next(cache.parts[0] for cache in caches if cache.parts)
            shared = all(cache.parts and cache.parts[0] is first for cache in caches)
            pays = self.max_rows > 1 and first.shape[3] >= shortest
            return first if shared and pays else None
        count = min(shared_length(texts[0], text[:-1]) for text in texts)
        if count < shortest or self.max_rows == 1:
            return None
        cache = InPlaceCache(self.lean, None)
        cache.read([texts[0][:count]], [[]], max_rows=1)
        return cache.latest(0, count)


def _with_fewest_moves(branches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order (row, token) pairs so that most stay in their row, since a move copies its cache."""
    staying = {row: (row, token) for row, token in branches if row < len(branches)}
    moving = (branch for branch in branches if staying.get(branch[0]) != branch)
    return [staying.get(row) or next(moving) for row in range(len(branches))]
