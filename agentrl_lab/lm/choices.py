"""Constrained sampling: the reply must be one of a few token sequences.

Masking the logits makes a new policy. The update must mask them in the same way, or it would
follow the gradient of a policy that never played.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

# Not -inf, which would make the entropy's 0 × log 0 a NaN.
FORBIDDEN = -1e9


class ConstrainedChoices:
    """The legal replies as a prefix tree. Each ends with a stop token."""

    def __init__(self, replies: Iterable[Sequence[int]]) -> None:
        self.replies = [tuple(reply) for reply in replies]
        following: dict[tuple[int, ...], set[int]] = {}
        for reply in self.replies:
            for count, token in enumerate(reply):
                following.setdefault(reply[:count], set()).add(token)
        self._following = {start: sorted(tokens) for start, tokens in following.items()}

    def allowed(self, written: Sequence[int]) -> list[int]:
        """The tokens that may come next. There are none after a whole reply."""
        return self._following.get(tuple(written), [])

    def forced(self, written: Sequence[int]) -> list[int]:
        """The tokens from here to the next real choice, or to the end."""
        tokens: list[int] = []
        while len(only := self.allowed([*written, *tokens])) == 1:
            tokens += only
        return tokens


def restrict(logits: Tensor, allowed: Sequence[Sequence[int]]) -> Tensor:
    """Forbid all but each row's allowed tokens. A row with an empty list stays free."""
    limited = [row for row, tokens in enumerate(allowed) if tokens]
    if not limited:
        return logits
    forbidden = torch.zeros_like(logits, dtype=torch.bool)
    forbidden[limited] = True
    rows = [row for row in limited for _ in allowed[row]]
    forbidden[rows, [token for row in limited for token in allowed[row]]] = False
    return logits.masked_fill(forbidden, FORBIDDEN)
