"""Reading a run folder. docs/run-folder.md describes the format."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.runs import jsonl, migrations, shapes
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.utils.yaml_files import read_yaml

FORMAT = 1
FORMAT_FILE, MEASUREMENT = "format.json", "measurement.json"
STEPS_PER_ROLLOUT_FILE = 50


@dataclass(frozen=True)
class Run:
    """A run on disk, finished or not, or a stored evaluation."""

    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        run = cls(Path(path))
        if not (run.path / "config.yaml").is_file():
            raise UserError(f"{path} is not a run folder: it has no config.yaml.")
        for file in (run.path / FORMAT_FILE, run.path / "summary.json", run.path / MEASUREMENT):
            if file.exists():
                check_format(_read_json(file), file)
        return run

    @property
    def exists(self) -> bool:
        """Whether training wrote this folder. A `config.yaml` alone may be a user's own file."""
        return all((self.path / name).is_file() for name in (FORMAT_FILE, "config.yaml"))

    @property
    def inputs(self) -> dict[str, Any]:
        """How it was started, and what changed when it was resumed. Early runs have none."""
        return self._optional("inputs.json", shapes.Inputs)

    @property
    def trained(self) -> dict[str, Any]:
        """Digests of its training rows. Early runs have none."""
        return self._optional("trained.json", shapes.Trained)

    @property
    def config(self) -> dict[str, Any]:
        config = read_yaml(path := self.path / "config.yaml")
        shapes.check(config, shapes.Config, path)
        return migrations.config(config)

    @property
    def summary(self) -> dict[str, Any]:
        """The result. It is empty until the run has finished."""
        stored = self._optional("summary.json", shapes.Summary)
        return stored and migrations.summary(stored)

    @property
    def measurement(self) -> dict[str, Any]:
        """A stored evaluation's result. It is empty for a run."""
        return self._optional(MEASUREMENT, shapes.Measurement)

    @property
    def watched(self) -> list[str]:
        """The sources that are measured, and not trained on."""
        sources = self.config.get("sources", {}).items()
        return [name for name, each in sources if not (each.get("train") and each.get("weight", 1))]

    @property
    def stages(self) -> list[dict[str, Any]]:
        """The finished run's held-out score at each stage, if it was delivered."""
        stored = self._optional("evaluation.json", shapes.Evaluation)
        return stored["stages"] if stored and stored["steps"] == self.summary.get("steps") else []

    @property
    def metrics(self) -> list[Row]:
        return list(jsonl.rows(self.path / "metrics.jsonl", shapes.Metrics))

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def curve(self, name: str) -> tuple[list[int], list[float]]:
        """The steps that logged a metric, and its value at each."""
        rows = [row for row in self.metrics if name in row]
        return [row["step"] for row in rows], [row[name] for row in rows]

    def rollouts(self, split: str, step: int) -> list[Row]:
        """The stored episodes of one step. The split is `train` or `eval`."""
        return list(self.episodes(split, step, step))

    def result_episodes(self, *, with_watched: bool = False) -> list[Row]:
        """Those of a stored evaluation, or of a finished run's last one."""
        found = (
            self.episodes() if self.measurement else self.rollouts("eval", self.summary["steps"])
        )
        left_out = [] if with_watched else self.watched
        return [each for each in found if each["task"].get("data_source") not in left_out]

    def episodes(
        self, split: str | None = None, first: int = 0, last: float = math.inf
    ) -> Iterator[Row]:
        """The stored episodes of a range of steps. Only the files that cover it are read."""
        for name in [split] if split else ["train", "eval"]:
            for start in self._file_starts(name):
                if first - STEPS_PER_ROLLOUT_FILE < start <= last:
                    rows = jsonl.rows(self.rollout_file(name, start), shapes.Episode)
                    yield from (migrations.episode(r) for r in rows if first <= r["step"] <= last)

    def last_stored_step(self, split: str | None = None) -> int:
        files = (self.rollout_file("steps", start) for start in self._file_starts("steps"))
        rows = (row for file in files for row in jsonl.rows(file, shapes.StoredStep))
        return max((row["step"] for row in rows if split in (None, row["split"])), default=0)

    def rollout_file(self, split: str, step: int) -> Path:
        first = step - step % STEPS_PER_ROLLOUT_FILE
        name = f"{split}_{first:06d}-{first + STEPS_PER_ROLLOUT_FILE - 1:06d}.jsonl"
        return self.path / "rollouts" / name

    def _optional(self, name: str, shape: type[shapes.Shape]) -> dict[str, Any]:
        if not (path := self.path / name).exists():
            return {}
        shapes.check(stored := _read_json(path), shape, path)
        return stored

    def _file_starts(self, split: str) -> list[int]:
        names = (path.name for path in (self.path / "rollouts").glob("*.jsonl"))
        matches = (re.fullmatch(rf"{split}_(\d+)-\d+\.jsonl", name) for name in names)
        return sorted(int(match[1]) for match in matches if match)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def check_format(stored: Any, where: Path) -> None:
    """Refuse what a later release wrote, rather than misread it."""
    shapes.check(stored, shapes.Versioned, where)
    if stored.get("format", FORMAT) > FORMAT:
        raise UserError(f"{where} has format {stored['format']}. Upgrade agentrl-lab to open it.")
