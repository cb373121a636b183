"""Token sequences padded into tensors, and cut into pieces that fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Batch:
    """Sequences padded on the right. Every field is (rows, tokens).

    Padding is known by `attention` and never by its id, which is often the end token's too.
    """

    ids: Tensor
    attention: Tensor
    actions: Tensor

    @classmethod
    def of(
        cls,
        ids: Sequence[Sequence[int]],
        device: torch.device,
        actions: Sequence[Sequence[bool]] | None = None,
    ) -> "Batch":
        attention = pad([[True] * len(row) for row in ids], device)
        return cls(pad(ids, device), attention, pad(actions, device) if actions else attention)

    def split(
        self, max_tokens: int, rows: Tensor | None = None
    ) -> Iterator[tuple[tuple[Tensor, slice], "Batch"]]:
        """Cut these rows, or all of them, into micro-batches, each as `take` gives it."""
        rows = torch.arange(len(self.ids), device=self.ids.device) if rows is None else rows
        lengths = self.attention[rows].sum(dim=1).tolist()
        return (self.take(rows[part]) for part in micro_batches(lengths, max_tokens))

    def take(self, rows: Tensor) -> tuple[tuple[Tensor, slice], "Batch"]:
        """These rows, with the index that picks their part out of any (rows, tokens) tensor."""
        at = rows, slice(int(self.attention[rows].sum(dim=1).max()))
        return at, Batch(self.ids[at], self.attention[at], self.actions[at])


def micro_batches(lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Group row numbers by length, longest first, into about `max_tokens` at most once padded."""
    parts: list[list[int]] = []
    width = 0
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        # A row much shorter than the first would be mostly padding, so it starts the next part.
        if parts and lengths[row] >= 0.75 * width and (len(parts[-1]) + 1) * width <= max_tokens:
            parts[-1].append(row)
        else:
            parts.append([row])
            width = lengths[row]
    return parts


def pad(rows: Sequence[Sequence[float]], device: torch.device) -> Tensor:
    """Stack rows of different lengths, filling the right with zeros."""
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(device)


def to_device(numbers: Sequence[Any], device: torch.device) -> Tensor:
    """The copy is queued behind the device's work, where a plain one would wait for that work."""
    return torch.tensor(numbers).to(device, non_blocking=device.type == "cuda")
