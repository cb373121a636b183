"""What a run remembers of its inputs, in `inputs.json` and `trained.json`.

That is how a later command knows which rows are still unseen, and what has changed since.
"""

import hashlib
import inspect
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agentrl_lab.base.identity import Seen, digest
from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import Data, load_data
from agentrl_lab.data import Task, as_json
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import WARM_START
from agentrl_lab.runs.folder import Run
from agentrl_lab.train.checkpoints import run_holding
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.files import write_json
from agentrl_lab.utils.objects import find_object, names_in, readable
from agentrl_lab.utils.plugins import loaded_files
from agentrl_lab.utils.progress import silent
from agentrl_lab.utils.settings import flatten


def digests(config: RunConfig, data: Data) -> dict[str, str]:
    """One for the data, and one for each piece of the user's code that has been loaded."""
    found = {}
    for name, split in data.items():
        rows = [[as_json(row, info=True) for row in side] for side in (split.train, split.held_out)]
        found[f"the data of {name}" if name else "the data"] = digest(rows)
    for path in sorted(loaded_files()):
        found[path.name] = digest(
            [found.get(path.name), hashlib.sha256(path.read_bytes()).hexdigest()]
        )
    for name in names_in(str(flatten(config.model_dump()))):
        with suppress(OSError, TypeError, UserError):  # rows have no source, nor has a typed line
            found[readable(name)] = digest(inspect.getsource(inspect.unwrap(find_object(name))))
    return found


def remember_rows(folder: Path, seen: Seen, data: Data) -> None:
    """Add a run's training rows to those that its model had seen before."""
    seen = seen | Seen()
    for split in data.values():
        seen.add(split.train, split.hidden_state)
    write_json(folder / "trained.json", {key: sorted(keys) for key, keys in asdict(seen).items()})


def seen_by(model: str | Path, *, with_start: bool = True, trusted: bool = False) -> Seen:
    """The rows that a model was trained on, if it is a run folder or lies in one.

    `with_start` includes those of the run that its starting model came from, and so on.
    `trusted` means that the command runs this run's own code in any case.
    """
    seen, runs = Seen(), list[Path]()
    while (run := run_holding(model)) and run.path.resolve() not in runs:
        runs.append(run.path.resolve())
        for stage in (stage for stage in (run, Run(run.path / WARM_START)) if stage.exists):
            stored = stage.trained
            seen |= (
                Seen(set(stored["prompts"]), set(stored["tasks"]))
                if stored
                else _worked_out(stage, trusted and len(runs) == 1)
            )
        model = run.config.get("model", model) if with_start else model
    return seen


def _worked_out(run: Run, trusted: bool) -> Seen:
    """For a run from before `trained.json`: its stored episodes, and its data as that is now."""
    seen = Seen()
    tasks = (episode["task"] for episode in run.episodes("train"))
    seen.add(
        (Task(t["query"], t["ground_truth"], history=t.get("history", ())) for t in tasks), False
    )
    if not trusted and ".py" in str(run.config).lower():
        return seen  # reading its data could run its files, and only its weights were asked for
    with suppress(UserError):
        config = load_config(run.path / "config.yaml")
        if isinstance(config, ModelConfig) and config.trainer != WARM_START:
            split = load_data(config, silent)[""]
            measured = {episode["task"]["query"] for episode in run.episodes("eval", 0, 0)}
            rows = [
                r
                for r in split.train + split.held_out * bool(measured)
                if _query(r) not in measured
            ]
            seen.add(rows, split.hidden_state)
    return seen


def _query(row: Any) -> str:
    return (row if isinstance(row, Task) else row.task).query
