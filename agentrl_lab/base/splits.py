"""Which rows a run trains on, which it is measured on, and in what order it meets them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agentrl_lab.base.settings import DataSettings, ModelConfig
from agentrl_lab.data import read_rows
from agentrl_lab.data.identity import Seen, prompt_key, unfiled_key
from agentrl_lab.data.order import shuffled
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import log
from agentrl_lab.utils.objects import name_of, readable


@dataclass(frozen=True)
class Split:
    """One source's rows.

    Attributes:
        hidden_state: whether two rows with the same prompt can be different tasks.
        n_seen: how many of the held-out rows the model has been trained on after all.
    """

    train: list[Any]
    held_out: list[Any]
    hidden_state: bool = False
    n_seen: int = 0

    def key(self, row: Any) -> str:
        return unfiled_key(row) if self.hidden_state else prompt_key(row)


Data = dict[str, Split]  # by the name of the source


def load_data(config: ModelConfig, seen: Seen | None = None, *, training: bool = True) -> Data:
    """Every source's split. What one source holds out, no source trains on.

    Args:
        seen: rows that the model has been trained on already, which cannot be held out.
        training: false if only the held-out rows will be used.
    """
    sources = config.data_sources()
    trained = [name for name, each in sources.items() if training and name_of(each.data.train)]
    data = {
        name: split_rows(
            each.data,
            config.kind,
            config.eval.limit,
            each.has_hidden_state(),
            seen,
            name in trained,
        )
        for name, each in sources.items()
    }
    everything = [row for split in data.values() for row in split.held_out]
    for name in trained:
        data[name] = _without(everything, data[name], sources[name].data)
    return data


def load_splits(data: DataSettings, kind: str, eval_limit: int) -> tuple[list[Any], list[Any]]:
    """The training rows and at most `eval_limit` held-out ones. No prompt is in both."""
    split = split_rows(data, kind, eval_limit)
    return _without(split.held_out, split, data).train, split.held_out


def split_rows(
    data: DataSettings,
    kind: str,
    limit: int,
    hidden_state: bool = False,
    seen: Seen | None = None,
    training: bool = True,
) -> Split:
    """Choose the held-out rows. `train` still has all the rows of `data.train`."""
    has_own_pool = (name_of(data.train), kind) in GENERATED or data.has_own_eval
    rows = pool = (
        _read(data.train, data, kind, held_out=False) if training or not has_own_pool else []
    )
    if has_own_pool:
        pool = _read(data.held_out, data, kind, held_out=True)
    held_out = sample_of(pool, limit if has_own_pool else min(limit, max(1, len(rows) // 10)))

    if seen and any(seen.holds(row, hidden_state) for row in held_out):
        if not (unseen := [row for row in pool if not seen.holds(row, hidden_state)]):
            log.warning(f"the model was trained on all {len(pool)} rows, so none is held out.")
            return Split(rows, held_out, hidden_state, n_seen=len(held_out))
        held_out = sample_of(unseen, limit)
        log.info(
            f"The model was trained on {len(pool) - len(unseen)} of the {len(pool)} rows. "
            f"Measuring on {len(held_out)} of the others."
        )
    elif not has_own_pool:
        log.info(
            f"With no separate data.eval, {len(held_out)} of the {len(rows)} rows are held out."
        )
    elif len(held_out) < len(pool) and (name_of(data.held_out), kind) not in GENERATED:
        log.info(f"Evaluating on {len(held_out)} of the {len(pool)} held-out rows (eval.limit).")
    return Split(rows, held_out, hidden_state)


def _read(source: Any, data: DataSettings, kind: str, *, held_out: bool) -> list[Any]:
    if generated := GENERATED.get((name_of(source), kind)):
        return generated.rows(held_out=held_out)
    if any(name_of(source) == name for name, _ in GENERATED) and not Path(source).exists():
        fitting = ", ".join(name for name, its_kind in GENERATED if its_kind == kind)
        raise UserError(f"The generated set '{source}' has no {kind} rows. Try: {fitting}.")
    reader: Any = read_rows
    return reader(source, kind, columns=data.columns, convert=data.convert)


def _without(held_out: list[Any], split: Split, data: DataSettings) -> Split:
    keys = set(map(split.key, held_out))
    training = [row for row in split.train if split.key(row) not in keys]
    if not training:
        name = readable(name_of(data.train))
        raise UserError(f"Every prompt in {name} is held out, so none is left to train on.")
    set_aside = 0 if data.has_own_eval else len(split.held_out)
    if (repeated := len(split.train) - len(training) - set_aside) > 0:
        log.info(f"Left {repeated} rows out of training because their prompts are held out.")
    return replace(split, train=training)


def sample_of(rows: list[Any], count: int) -> list[Any]:
    """The same sample in every run, so that runs can be compared."""
    return [rows[i] for i in sorted(shuffled(len(rows), 0)[:count])]
