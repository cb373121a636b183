"""Decoding for a model off the fast path, through its own forward pass and its own cache.

Between turns each conversation keeps its row of that cache. Rows are joined again, padded on the
left, so that every row's next token lands in the same column.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import to_device
from agentrl_lab.lm.fast.cache import KVCache
from agentrl_lab.lm.logprobs import last_logits, position_ids

ATTENTION = {"DynamicLayer", "DynamicSlidingWindowLayer"}
# Families whose recurrent layers are known to go on from a state with several tokens at once.
RECURRENT = {"lfm2", "qwen3_5_text", "qwen3_next"}


@dataclass
class Rows:
    """A model's own cache, and its attention mask, (rows, tokens)."""

    cache: Any
    attention: Tensor


class PlainRows:
    def __init__(self, model: Any) -> None:
        self.model = model

    def read(self, texts: Sequence[Sequence[int]], caches: Sequence[KVCache]) -> Tensor:
        # Padding in the middle would enter a recurrent state, so those that go on have none.
        alike: dict[int, list[int]] = defaultdict(list)
        for row, (text, cache) in enumerate(zip(texts, caches, strict=True)):
            alike[len(text) - cache.n_tokens if cache.state else 0].append(row)
        parts, logits = [], []
        for count, rows in alike.items():
            unread = [to_device(texts[row][-count:], self.model.device) for row in rows]
            ids = pad_sequence(unread, batch_first=True, padding_value=-1, padding_side="left")
            states = [state for row in rows if (state := caches[row].state)]
            known = [Rows(cache, ids.new_ones(1, length)) for cache, length in states]
            self.rows = _joined(known) if known else Rows(None, ids[:, :0])
            logits.append(self._run(ids.clamp(min=0), (ids >= 0).long()))
            parts.append(self.rows)
        if self.rows.cache is None:
            name = type(self.model).__name__
            raise UserError(f"{name} keeps no KV cache, which the sampler needs.")
        if len(parts) == 1:
            return logits[0]
        order = to_device([row for rows in alike.values() for row in rows], ids.device).argsort()
        self.rows = _joined(parts)
        self._choose(order)
        return torch.cat(logits)[order]

    def extend(self, sources: Sequence[int], tokens: Sequence[int], max_rows: int) -> Tensor:
        rows, ids = to_device([sources, tokens], self.model.device)
        if list(sources) != list(range(len(self.rows.attention))):
            self._choose(rows)
        return self._run(ids[:, None], torch.ones_like(ids[:, None]))

    def remember(self, row: int, cache: KVCache) -> None:
        whole, kinds = self.rows.cache, ATTENTION
        if self.model.config.get_text_config().model_type in RECURRENT:
            kinds = kinds | {"LinearAttentionLayer"}
        if (
            type(whole).__name__ != "DynamicCache"
            or {type(n).__name__ for n in whole.layers} - kinds
        ):
            return
        own, length = _copied(whole), int(self.rows.attention[row].sum())
        own.reorder_cache(to_device([row], self.model.device))
        for layer in filter(_has_keys, own.layers):
            layer.keys, layer.values = layer.keys[:, :, -length:], layer.values[:, :, -length:]
        cache.state = own, length

    def _choose(self, rows: Tensor) -> None:
        self.rows.cache.reorder_cache(rows)
        self.rows.attention = self.rows.attention[rows]

    def _run(self, ids: Tensor, real: Tensor) -> Tensor:
        attention = torch.cat([self.rows.attention, real], dim=1)
        logits, cache = last_logits(
            self.model,
            1,
            input_ids=ids,
            attention_mask=attention,
            position_ids=position_ids(attention)[:, -ids.shape[1] :],
            cache=self.rows.cache,
            use_cache=True,
        )
        self.rows = Rows(cache, attention)
        return logits[:, 0]


def _joined(parts: list[Rows]) -> Rows:
    """New tensors, since a model changes its cache in place."""
    whole, attention = _copied(parts[0].cache), _stacked([p.attention for p in parts], dim=1)
    for number, layer in enumerate(whole.layers):
        layers = [part.cache.layers[number] for part in parts]
        if _has_keys(layer):
            layer.keys = _stacked([each.keys for each in layers], dim=2)
            layer.values = _stacked([each.values for each in layers], dim=2)
        if hasattr(layer, "cumulative_length"):
            layer.cumulative_length = attention.shape[1]
        if hasattr(layer, "cumulative_length_linear"):
            layer.cumulative_length_linear = attention.new_tensor(attention.shape[1])
        for kind in "conv_states", "recurrent_states":
            for key, state in getattr(layer, kind, {}).items():
                if state is not None:
                    getattr(layer, kind)[key] = torch.cat([getattr(n, kind)[key] for n in layers])
    return Rows(whole, attention)


def _stacked(tensors: list[Tensor], dim: int) -> Tensor:
    longest, later = max(each.shape[dim] for each in tensors), (0, 0) * (tensors[0].ndim - dim - 1)
    return torch.cat([pad(each, (*later, longest - each.shape[dim], 0)) for each in tensors])


def _copied(cache: Any) -> Any:
    """It shares only the tensors."""
    own = copy.copy(cache)
    own.layers = [copy.copy(layer) for layer in cache.layers]
    for layer in own.layers:
        tables = {name: value for name, value in vars(layer).items() if isinstance(value, dict)}
        vars(layer).update({name: dict(table) for name, table in tables.items()})
    return own


def _has_keys(layer: Any) -> bool:
    return getattr(layer, "keys", None) is not None
