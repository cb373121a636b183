"""Run a model a token at a time over many texts, doing no work twice.

The KV cache keeps each layer's keys and values, so that a new token costs one position's work.
Texts that are equal so far share one row of the batch, and part when they differ.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agentrl_lab.errors import UserError
from agentrl_lab.lm.fast.cache import InPlaceCache, KVCache
from agentrl_lab.lm.fast.families import is_lean
from agentrl_lab.lm.fast.lean import NARROW, Lean
from agentrl_lab.lm.fast.packing import distinct, shared_length
from agentrl_lab.lm.fast.products import for_decoding
from agentrl_lab.lm.logprobs import last_logits, position_ids
from agentrl_lab.utils.threads import one_thread

Texts = Sequence[Sequence[int]]
LONG_OPENING = 48  # tokens that all texts start with, from which it pays to hold them once


class Decoder:
    """Reads the texts at once. After that `logits` is (texts, vocabulary), for their next token."""

    def __init__(
        self, model: Any, texts: Texts, caches: Sequence[KVCache | None], expected_tokens: int = 0
    ) -> None:
        known = [cache or KVCache() for cache in caches]
        keys = [(cache.n_tokens, *text) for text, cache in zip(texts, known, strict=True)]
        firsts, self._rows = distinct(keys)
        self._model: _LeanRows | _PlainRows = _PlainRows(model)
        if is_lean(model):
            self._model = _LeanRows(model, len(texts), expected_tokens)
        self._take(self._model.read([texts[n] for n in firsts], [known[n] for n in firsts]))

    def remember(self, text: int, cache: KVCache) -> None:
        """Add what has been read of one text to its cache. Other models keep no caches."""
        if isinstance(self._model, _LeanRows):
            self._model.remember(self._rows[text], cache)

    def extend(self, texts: Sequence[int], tokens: Sequence[int]) -> None:
        """Go on with these texts only, each longer by one token."""
        branches = [(self._rows[text], token) for text, token in zip(texts, tokens, strict=True)]
        order = _with_fewest_moves(list(dict.fromkeys(branches)))
        places = {branch: row for row, branch in enumerate(order)}
        self._rows = [places[branch] for branch in branches]
        self._take(self._model.extend([row for row, _ in order], [token for _, token in order]))

    def _take(self, logits: Tensor) -> None:
        if logits.sum().isnan():
            raise UserError("The model's outputs are NaN. If it was training, lower optim.lr.")
        self.logits = logits.float().index_select(0, torch.tensor(self._rows, device=logits.device))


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
        self.cache = InPlaceCache(self.lean, opening, self.max_rows)
        known = [[part for part in cache.parts if part is not opening] for cache in caches]
        return self.lean.logits(self.cache.read(texts, known))

    @torch.inference_mode()
    def extend(self, sources: Sequence[int], tokens: Sequence[int]) -> Tensor:
        self._copied.clear()
        with self._threads():
            return self.lean.logits(self.cache.extend(sources, tokens))

    def remember(self, row: int, cache: KVCache) -> None:
        if not cache.parts and self.cache.opening is not None:
            cache.parts.append(self.cache.opening)
        if row not in self._copied:  # equal texts share one copy
            self._copied[row] = self.cache.latest(row, self.cache.lengths[row] - cache.n_tokens)
        cache.parts.append(self._copied[row])

    def _opening(self, texts: Texts, caches: Sequence[KVCache]) -> Tensor | None:
        """The keys and values of a long start that all texts share, such as a system prompt."""
        if any(cache.parts for cache in caches):
            first = next(cache.parts[0] for cache in caches if cache.parts)
            shared = all(cache.parts and cache.parts[0] is first for cache in caches)
            pays = self.max_rows > 1 and first.shape[3] >= LONG_OPENING
            return first if shared and pays else None
        count = min(shared_length(texts[0], text[:-1]) for text in texts)
        if count < LONG_OPENING or self.max_rows == 1:
            return None
        cache = InPlaceCache(self.lean, None, max_rows=1)
        cache.read([texts[0][:count]], [[]])
        return cache.latest(0, count)


class _PlainRows:
    """Any other model, through its own forward pass and its own cache."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.cache: Any = None

    def read(self, texts: Texts, caches: Sequence[KVCache]) -> Tensor:
        # Padding goes on the left, so that every row's next token lands in the same column.
        tensors = [torch.tensor(text, device=self.model.device) for text in texts]
        ids = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side="left")
        self.attention = (ids >= 0).long()
        logits = self._run(ids.clamp(min=0))
        if self.cache is None:
            name = type(self.model).__name__
            raise UserError(f"{name} keeps no KV cache, which the sampler needs.")
        return logits

    def extend(self, sources: Sequence[int], tokens: Sequence[int]) -> Tensor:
        rows, ids = torch.tensor([sources, tokens], device=self.model.device)
        self.cache.reorder_cache(rows)
        self.attention = torch.nn.functional.pad(self.attention[rows], (0, 1), value=1)
        return self._run(ids[:, None])

    def _run(self, ids: Tensor) -> Tensor:
        logits, self.cache = last_logits(
            self.model,
            1,
            input_ids=ids,
            attention_mask=self.attention,
            position_ids=position_ids(self.attention)[:, -ids.shape[1] :],
            cache=self.cache,
            use_cache=True,
        )
        return logits[:, 0]


def _with_fewest_moves(branches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order (row, token) pairs so that most stay in their row, since a move copies its cache."""
    staying = {row: (row, token) for row, token in branches if row < len(branches)}
    moving = (branch for branch in branches if staying.get(branch[0]) != branch)
    return [staying.get(row) or next(moving) for row in range(len(branches))]
