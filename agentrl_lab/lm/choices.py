"""Constrained sampling: the reply must be one of a few token sequences.

Masking the logits makes a new policy. The update must mask them in the same way, or it would
follow the gradient of a policy that never played.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

# Not -inf, which would make the entropy's 0 × log 0 a NaN.
FORBIDDEN = -1e9


# Tokens as a list, or if they are many, as a bit for each of the vocabulary. Empty if all are.
Allowed = list[int] | bytes


class Constraint(ABC):
    @abstractmethod
    def allowed(self, written: Sequence[int]) -> Allowed:
        """The tokens that may come next. There are none after a whole reply."""

    def forced(self, written: Sequence[int]) -> list[int]:
        """The tokens from here to the next real choice, or to the end."""
        tokens: list[int] = []
        while len(only := self.allowed([*written, *tokens])) == 1:
            tokens += only
        return tokens


class ConstrainedChoices(Constraint):
    """The legal replies as a prefix tree. Each ends with a stop token."""

    def __init__(self, replies: Iterable[Sequence[int]]) -> None:
        self.replies = [tuple(reply) for reply in replies]
        following: dict[tuple[int, ...], set[int]] = {}
        for reply in self.replies:
            for count, token in enumerate(reply):
                following.setdefault(reply[:count], set()).add(token)
        self._following = {start: sorted(tokens) for start, tokens in following.items()}

    def allowed(self, written: Sequence[int]) -> list[int]:
        return self._following.get(tuple(written), [])


def as_list(allowed: Allowed) -> list[int]:
    return allowed if isinstance(allowed, list) else _bits(allowed).nonzero()[0].tolist()


def restrict(logits: Tensor, allowed: Sequence[Allowed]) -> Tensor:
    """Forbid all but each row's allowed tokens. A row with an empty list stays free."""
    if not any(allowed):
        return logits
    kept = np.zeros(logits.shape, dtype=bool)
    for row, tokens in enumerate(allowed):
        if isinstance(tokens, bytes):
            kept[row] = _bits(tokens, kept.shape[1])
        else:
            kept[row, tokens or slice(None)] = True
    lowest = max(FORBIDDEN, torch.finfo(logits.dtype).min)
    return logits.masked_fill(~torch.from_numpy(kept).to(logits.device), lowest)


def _bits(packed: bytes, count: int | None = None) -> np.ndarray:
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count, bitorder="little")
