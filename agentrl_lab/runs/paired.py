"""Two measurements of the same tasks, compared task by task.

Tasks differ far more than models do. Pairing takes that difference out of the interval.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from agentrl_lab.data.identity import unfiled_key
from agentrl_lab.errors import UserError
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.runs.outcomes import TaskOutcome, figures, task_outcomes
from agentrl_lab.runs.scores import show_gain, show_score
from agentrl_lab.runs.statistics import paired_gain
from agentrl_lab.utils.log import log
from agentrl_lab.utils.settings import expand_home

Pair = tuple[TaskOutcome, TaskOutcome]


@dataclass(frozen=True)
class Paired:
    """`metric` is a figure of each episode."""

    metric: str
    pairs: list[Pair]

    @classmethod
    def of(cls, metric: str, first: Iterable[Row], second: Iterable[Row]) -> "Paired":
        before, after = _by_key(first), _by_key(second)
        return cls(metric, [(before[key], after[key]) for key in before if key in after])

    def values(self, side: int) -> list[float]:
        return [pair[side].mean(self.metric) for pair in self.pairs]

    @property
    def gain(self) -> tuple[float, float]:
        """The mean change, and the half-width of its 95% interval."""
        return paired_gain(self.values(0), self.values(1))

    @property
    def mended(self) -> list[Pair]:
        """Tasks that mostly failed, and now mostly pass."""
        return [(a, b) for a, b in self.pairs if a.pass_rate <= 0.5 < b.pass_rate]

    @property
    def broken(self) -> list[Pair]:
        return [(a, b) for a, b in self.pairs if b.pass_rate <= 0.5 < a.pass_rate]

    def __str__(self) -> str:
        before, after = (show_score(self.metric, fmean(self.values(side))) for side in (0, 1))
        gain, margin = self.gain
        interval = show_gain(self.metric, gain, None if math.isnan(margin) else margin)
        return (
            f"{self.metric.replace('_', ' ')} {before}, then {after}: {interval} on "
            f"{len(self.pairs)} tasks, with {len(self.mended)} mended and {len(self.broken)} broken"
        )


def compare_tasks(first: str | Path, second: str | Path, metric: str | None = None) -> Paired:
    """Compare finished runs or stored evaluations, as `agentrl-lab compare RUN RUN` does."""
    runs = [Run.open(expand_home(path)) for path in (first, second)]
    sides = [_result(run) for run in runs]
    logged = [{name for episode in side for name in figures(episode)} for side in sides]
    shared = logged[0] & logged[1]
    if metric and metric not in shared:
        raise UserError(f"Both must log '{metric}'. They share: {', '.join(sorted(shared))}.")
    usual = [(run.measurement or run.summary)["metric"] for run in runs] + ["judge", "accuracy"]
    paired = Paired.of(metric or next((m for m in usual if m in shared), "reward"), *sides)
    if not paired.pairs:
        raise UserError(
            f"{first} and {second} share no task. Measure both on the same rows, with "
            "`agentrl-lab eval --out`."
        )
    counts = [len(_by_key(side)) for side in sides]
    if max(counts) > len(paired.pairs):
        log.info(f"Note: they have {counts[0]} and {counts[1]} tasks. Only shared ones count.")
    if len(heats := {run.config["eval"].get("temperature", 0) for run in runs}) > 1:
        log.info(f"Note: they were sampled differently, with eval.temperature {sorted(heats)}.")
    return paired


def compare_watched(names: Iterable[str], first: list[Row], second: list[Row]) -> list[str]:
    """A line for each of these sources that both played."""
    lines = []
    for name in names:
        own = [
            [e for e in side if e["task"].get("data_source") == name] for side in (first, second)
        ]
        metric = "accuracy" if any("accuracy" in e["scores"] for e in own[0]) else "reward"
        if (paired := Paired.of(metric, own[0], own[1])).pairs:
            lines.append(f"On {name}, which was not trained on: {paired}.")
    return lines


def _result(run: Run) -> list[Row]:
    if not (run.measurement or run.summary):
        raise UserError(f"{run.path} is unfinished. Measure it with `agentrl-lab eval --out`.")
    if not (episodes := run.result_episodes()):
        raise UserError(
            f"{run.path} played no held-out episodes. Measure its model on a task, with "
            "`agentrl-lab eval RUN --recipe RECIPE --out DIR`, and compare that."
        )
    return episodes


def _by_key(episodes: Iterable[Row]) -> dict[str, TaskOutcome]:
    """A task is the same wherever its row stands. A repeated row counts once."""
    merged: dict[str, TaskOutcome] = {}
    for each in task_outcomes(episodes):
        known = merged.setdefault(unfiled_key(each.task), TaskOutcome(each.task, []))
        known.episodes.extend(each.episodes)
    return merged
