"""The order in which training meets its rows: an endless series of shuffled passes.

A step's rows depend on its number alone, so a resumed run needs no saved position.
"""

import functools
import random
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeVar

from agentrl_lab.utils.seeds import derive_seed

Row = TypeVar("Row")


def rows_for_step(rows: Sequence[Row], count: int, step: int, seed: int) -> list[Row]:
    return rows_between(rows, (step - 1) * count, step * count, seed)


def rows_between(rows: Sequence[Row], start: int, stop: int, seed: int) -> list[Row]:
    chosen: list[Row] = []
    while (position := start + len(chosen)) < stop:
        epoch, offset = divmod(position, len(rows))
        order = shuffled(len(rows), derive_seed(seed, epoch, 0))
        chosen += [rows[i] for i in order[offset : offset + stop - position]]
    return chosen


def share_out(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares in proportion to the weights. None falls as the total grows (D'Hondt)."""
    exact = [Fraction(str(weight)) for weight in weights]
    shares = [int(total * weight / sum(exact)) for weight in exact]
    while sum(shares) < total:
        shares[max(range(len(shares)), key=lambda n: exact[n] / (shares[n] + 1))] += 1
    return shares


@functools.lru_cache(maxsize=32)
def shuffled(count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(count), count)
