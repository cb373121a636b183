"""What a run remembers of its inputs, in `inputs.json` and `trained.json`.

That is how a later command knows which rows are still unseen, and what has changed since.
"""

import hashlib
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import Data, load_data
from agentrl_lab.data import Task, as_json
from agentrl_lab.data.identity import Seen, digest
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import WARM_START, RLConfig
from agentrl_lab.runs.folder import Run
from agentrl_lab.train.checkpoints import run_holding
from agentrl_lab.train.resolve import resolve, stored_settings
from agentrl_lab.train.resume import changed_settings
from agentrl_lab.utils.files import write_json, write_text
from agentrl_lab.utils.log import log, notes
from agentrl_lab.utils.objects import name_of, readable
from agentrl_lab.utils.plugins import loaded_files
from agentrl_lab.utils.settings import Mark, flatten, marked


class Inputs:
    """Make it once the user's code is loaded, and before the run's folder is written to.

    Attributes:
        digest: of all that the held-out figures depend on, apart from the weights.
    """

    def __init__(self, run: Run, config: RunConfig, chosen: Mapping[str, Any], data: Data) -> None:
        self.run, self.config, self.data, self.earlier = run, config, data, run.inputs
        self.command = {"recipe": chosen.get("recipe"), "keys": sorted(chosen)}
        self.digests, settings = digests(config, data), flatten(config)
        remeasured = marked(type(config), Mark.REMEASURED)
        self.digest = digest([self.digests, [settings[key] for key in remeasured]])
        changes = changed_settings(run, config) if run.exists else {}
        old = self.earlier.get("digests", {})
        self.edited = [name for name in old if self.digests.get(name, old[name]) != old[name]]
        self.edited += [key for key in remeasured if key in changes]
        self.changes = [*changes.values()]
        self.changes += [
            f"{name} has changed, so `before` is measured again" for name in self.edited
        ]
        self.seen = seen_by(run.path, with_start=False, trusted=True) if run.exists else Seen()

    def write(self, checkpoint: dict[str, Any]) -> None:
        for change in self.changes:
            log.info(f"Note: {change}.")
        if checkpoint and self.edited and checkpoint["inputs"] is None:
            checkpoint["inputs"] = "unknown"  # an earlier release stored no digest
        changes = [{"step": checkpoint.get("step", 0), "change": each} for each in self.changes]
        stored = {"command": self.command, "digests": self.digests}
        stored["changes"] = self.earlier.get("changes", []) + changes
        write_json(self.run.path / "inputs.json", stored)
        if isinstance(self.config, ModelConfig):
            remember_rows(self.run.path, self.seen, self.data)
            store_data(self.run, self.config, self.data)


def digests(config: RunConfig, data: Data) -> dict[str, str]:
    """One for the data, and one for each piece of the user's code that has been loaded."""
    found = {}
    for name, split in data.items():
        rows = [[as_json(row, info=True) for row in side] for side in (split.train, split.held_out)]
        found[f"the data of {name}" if name else "the data"] = digest(rows)
    for path in sorted(loaded_files()):
        content = hashlib.sha256(path.read_bytes()).hexdigest()
        found[path.name] = digest([found.get(path.name), content])
    for value in flatten(config).values():
        for code in filter(callable, value if isinstance(value, list) else [value]):
            with suppress(OSError, TypeError):  # a typed line has no source
                found[readable(name_of(code))] = digest(inspect.getsource(inspect.unwrap(code)))
    return found


def store_data(run: Run, config: ModelConfig, data: Data) -> None:
    """For a delivered run, and for rows from Python, which no later command could read again."""
    is_delivered = isinstance(config, RLConfig) and config.deliver
    for name, source in config.data_sources().items():
        if is_delivered or not all(
            isinstance(v, str) for v in (source.data.train, source.data.held_out)
        ):
            for side, rows in ("train", data[name].train), ("eval", data[name].held_out):
                path = run.path / "data" / name / f"{side}.jsonl"
                if not (is_delivered and path.exists()):
                    write_text(path, _as_lines(rows, info=True))
                # A run from before `Task.info` stored no other columns.
                elif all(path.read_bytes() != _as_lines(rows, i).encode() for i in (True, False)):
                    raise UserError(
                        f"Cannot resume {run.path}: its data has changed since {path} was written."
                    )


def _as_lines(rows: list[Any], info: bool) -> str:
    lines = (json.dumps(as_json(row, info=info), ensure_ascii=False, default=str) for row in rows)
    return "".join(f"{line}\n" for line in lines)


def count_seen(config: RunConfig, data: Data) -> int:
    """How many of the held-out rows the model has been trained on."""
    if not isinstance(config, ModelConfig):
        return 0
    start = seen_by(config.model)
    seen = [
        start.holds(row, split.hidden_state) for split in data.values() for row in split.held_out
    ]
    if any(seen):
        log.warning(f"{config.model} was trained on {sum(seen)} of the {len(seen)} held-out rows.")
    return max(sum(seen), sum(split.n_seen for split in data.values()))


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
        for stage in run, Run(run.path / WARM_START):
            if stored := stage.trained:
                seen |= Seen(set(stored["prompts"]), set(stored["tasks"]))
            elif stage.exists:
                seen |= _worked_out(stage, trusted and len(runs) == 1)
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
    with suppress(UserError), notes(quiet=True):
        config = resolve(stored_settings(run), "stored")
        if isinstance(config, ModelConfig) and config.trainer != WARM_START:
            split = load_data(config)[""]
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
