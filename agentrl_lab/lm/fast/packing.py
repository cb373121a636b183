"""Read a shared prefix once, and no padding: sequences are packed into trees.

    a b c d        ids        a b c d e f
    a b e f   ->   positions  0 1 2 3 2 3     and e and f do not see c and d

A group shares its prompt, and often its first tool calls. The logits and gradients are those of
the separate sequences.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agentrl_lab.lm.batch import Batch, micro_batches
from agentrl_lab.lm.choices import Allowed
from agentrl_lab.lm.fast.attention import TreeAttention
from agentrl_lab.lm.fast.chunks import Deferred, Logits
from agentrl_lab.lm.fast.families import is_lean
from agentrl_lab.lm.fast.lean import Lean

LONG_START = 128  # tokens


@dataclass
class Tree:
    """Its tokens, and for each of its sequences, by number, where that one's tokens stand."""

    ids: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)


def plant(sequences: Sequence[Sequence[int]], limit: int = 2**31) -> list[Tree]:
    """Pack sequences into trees of up to `limit` tokens, or more if they share a long start."""
    trees: list[Tree] = []
    previous: Sequence[int] = []
    path: list[int] = []
    # In sorted order, a sequence shares the most with the one just before it.
    for number in sorted(range(len(sequences)), key=lambda number: list(sequences[number])):
        sequence = sequences[number]
        shared = shared_length(previous, sequence)
        # A new tree would read that start again, which pays only if the tree is several times it.
        uncounted = 3 * shared if shared >= LONG_START else 0
        if not trees or len(trees[-1].ids) + len(sequence) - shared - uncounted > limit:
            trees.append(Tree())
            shared = 0
        tree, size = trees[-1], len(trees[-1].ids)
        tree.ids += sequence[shared:]
        tree.positions += range(shared, len(sequence))
        tree.paths[number] = path = [*path[:shared], *range(size, len(tree.ids))]
        previous = sequence
    return trees


def split_for(
    model: Any, batch: Batch, max_tokens: int, rows: Tensor
) -> Iterator[tuple[tuple[Tensor, slice], Batch]]:
    """Like `Batch.split`, but a token that this model will read once counts once."""
    if not is_lean(model):
        yield from batch.split(max_tokens, rows)
        return
    for tree in plant(_real(batch.ids[rows], batch.attention[rows]), limit=max_tokens):
        yield batch.take(rows[list(tree.paths)])


def micro_batches_for(
    model: Any, examples: Sequence[Sequence[Sequence[int]]], max_tokens: int
) -> list[list[int]]:
    """The same for examples of one or more rows, which stay together. Returns their numbers."""
    if not is_lean(model):
        return micro_batches([max(map(len, rows)) * len(rows) for rows in examples], max_tokens)
    each_once = [plant(rows)[0].ids for rows in examples]
    return [list(tree.paths) for tree in plant(each_once, max_tokens)]


def packed_hidden(
    lean: Lean, ids: Tensor, attention: Tensor, wanted: Tensor
) -> tuple[Tensor, list[int]]:
    """The last hidden states of `ids[wanted]`: the distinct ones, and each token's row in those."""
    marks = _real(wanted, attention)
    # Nothing after a row's last wanted token is needed.
    lengths = [len(row) - row[::-1].index(True) if True in row else 0 for row in marks]
    (tree,) = plant([row[:n] for row, n in zip(_real(ids, attention), lengths, strict=True)])
    ends = np.zeros(len(tree.ids), dtype=np.int64)
    for path in filter(None, tree.paths.values()):
        ends[path] = path[-1] + 1  # a later path ends later
    tokens = [token for n, row in enumerate(marks) for token in compress(tree.paths[n], row)]
    kept, places = torch.tensor(tokens).unique(return_inverse=True)

    rotations = lean.rotations(max(lengths))[torch.tensor(tree.positions, device=lean.device)]
    # Smaller blocks skip more unseen keys, and make more copies of the seen ones.
    block, everyone = 32 * max(1, round(max(lengths) / 160)), torch.arange(len(ends))
    inner = last = TreeAttention(everyone, torch.from_numpy(ends), block, rotations)
    if len(kept) < len(everyone):
        block = max(8, block * len(kept) // len(everyone))
        last = TreeAttention(kept, torch.from_numpy(ends), block, rotations)

    def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return (last if layer == lean.n_layers - 1 else inner)(queries, keys, values, lean.scale)

    packed = torch.tensor(tree.ids, device=lean.device)
    return lean.hidden(packed, rotations, attend, kept.to(lean.device)), places.tolist()


def packed_logits(
    model: Any, ids: Tensor, attention: Tensor, actions: Tensor, allowed: Sequence[Allowed]
) -> tuple[Logits, list[int], list[int]]:
    """The logits of each distinct action: one token, chosen in one context among the same tokens.

    Returns:
        The logits, (distinct, vocabulary). Then, counting in `ids[actions]`, an action for each of
        their rows, and a row for each action.
    """
    lean = Lean(model)
    hidden, contexts = packed_hidden(lean, ids[:, :-1], attention[:, :-1], actions[:, 1:])
    limits = [each if isinstance(each, bytes) else tuple(each) for each in allowed]
    limits = limits or [()] * len(contexts)
    firsts, rows = distinct(list(zip(contexts, ids[actions].tolist(), limits, strict=True)))
    needed = torch.tensor([contexts[action] for action in firsts], device=lean.device)
    limited = [allowed[action] for action in firsts] if allowed else []
    logits = Deferred(hidden.index_select(0, needed), lean.logits, limited, model.config.vocab_size)
    return logits if logits.is_large else logits.whole(), firsts, rows


def distinct(keys: Sequence[Any]) -> tuple[list[int], list[int]]:
    """Where each distinct key first stands, and for every key the number of its distinct one."""
    seen: dict[Any, tuple[int, int]] = {}
    numbers = [seen.setdefault(key, (len(seen), place))[0] for place, key in enumerate(keys)]
    return [place for _, place in seen.values()], numbers


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _real(table: Tensor, attention: Tensor) -> list[list[Any]]:
    """Each row without its padding."""
    return [list(compress(*pair)) for pair in zip(table.tolist(), attention.tolist(), strict=True)]
