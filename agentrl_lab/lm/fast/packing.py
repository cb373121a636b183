"""Read a shared prefix once: sequences are packed into trees, under a mask that keeps them apart.

    a b c d        ids        a b c d e f
    a b e f   ->   positions  0 1 2 3 2 3     and e and f do not see c and d

A group shares its prompt, and often its first tool calls. The logits and gradients are those of
the separate sequences.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.lm.batch import Batch, micro_batches, pad
from agentrl_lab.lm.fast.lean import has_large_vocabulary, is_lean, lean_hidden, to_logits


@dataclass
class Tree:
    """Its tokens, and for each of its sequences, by number, where that one's tokens stand."""

    ids: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)


def plant(sequences: Sequence[Sequence[int]], hidden_size: int, limit: int = 2**31) -> list[Tree]:
    """Put sequences in one tree wherever that saves work and keeps it within `limit` tokens."""

    def cost(n_tokens: int) -> float:
        # Attention grows with the square of a row, and overtakes the rest near three widths.
        return n_tokens * (1 + n_tokens / (3 * hidden_size))

    trees: list[Tree] = []
    previous: Sequence[int] = []
    path: list[int] = []
    # In sorted order, a sequence shares the most with the one just before it.
    for number in sorted(range(len(sequences)), key=lambda number: list(sequences[number])):
        sequence = sequences[number]
        shared = _shared_length(previous, sequence)
        size = len(trees[-1].ids) if trees else 0
        grown = size + len(sequence) - shared
        if not shared or grown > limit or cost(grown) - cost(size) > 0.9 * cost(len(sequence)):
            trees.append(Tree())
            shared = size = 0
        tree = trees[-1]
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
    sequences = [batch.ids[row][batch.attention[row]].tolist() for row in rows]
    n_actions = batch.actions[rows].sum(dim=1).tolist()
    groups, sizes = [], []
    for tree in plant(sequences, model.config.hidden_size, max_tokens):
        # Every action has logits of its own, even in equal rows, and those need room too.
        numbers = list(tree.paths)
        most = max(n_actions[number] for number in numbers)
        count = max(1, max_tokens // most)
        for start in range(0, len(numbers), count):
            groups.append(numbers[start : start + count])
            sizes.append(max(len(tree.ids), most * len(groups[-1])))
    for part in micro_batches(sizes, max_tokens):
        yield batch.take(rows[[number for group in part for number in groups[group]]])


def packed_logits(model: Any, ids: Tensor, attention: Tensor, actions: Tensor) -> Tensor:
    """(actions, vocabulary): the logits that predict `ids[actions]`, and no others."""
    sequences, wanted = [], []
    for row, real, acted in zip(ids.cpu(), attention.bool().cpu(), actions.cpu(), strict=True):
        # The token before an action predicts it, and nothing after the last such is needed.
        wanted.append((acted[real].nonzero()[:, 0] - 1).tolist())
        sequences.append(row[real].tolist()[: max(wanted[-1], default=0) + 1])
    trees = plant(sequences, model.config.hidden_size)
    packed = pad([tree.ids for tree in trees], ids.device)
    # Each tree's wanted columns, once each, and for every action its tree and its place in those.
    columns: list[dict[int, int]] = [{} for _ in trees]
    paths = {n: (row, path) for row, tree in enumerate(trees) for n, path in tree.paths.items()}
    places = []
    for number, positions in enumerate(wanted):
        row, path = paths[number]
        places += [(row, columns[row].setdefault(path[p], len(columns[row]))) for p in positions]
    # With no branches the padding comes last, where the usual causal mask hides it.
    branches = any(len(tree.ids) > tree.positions[-1] + 1 for tree in trees)
    hidden = lean_hidden(
        model,
        packed,
        pad([tree.positions for tree in trees], ids.device),
        _sees(trees, packed.shape[1]).to(ids.device) if branches else None,
        pad([list(each) or [0] for each in columns], ids.device),
    )
    flat = torch.tensor([row * hidden.shape[1] + n for row, n in places], device=ids.device)
    hidden = hidden.flatten(0, 1)
    distinct, repeats = flat.unique(return_inverse=True)
    if has_large_vocabulary(model) and len(distinct) > 0.8 * len(flat):
        # Computing these few repeats again is quicker than copying all the logits.
        return to_logits(model, hidden.index_select(0, flat))
    return to_logits(model, hidden.index_select(0, distinct)).index_select(0, repeats)


def _sees(trees: Sequence[Tree], width: int) -> Tensor:
    """(trees, width, width): a token sees its own path, up to itself."""
    sees = torch.eye(width, dtype=torch.bool).repeat(len(trees), 1, 1)
    for table, tree in zip(sees, trees, strict=True):
        start = 0
        for path in tree.paths.values():
            table[start : path[-1] + 1, path] = True
            start = max(start, path[-1] + 1)
    return sees.tril()


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
