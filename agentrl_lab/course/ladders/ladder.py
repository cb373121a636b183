"""What every task's study shares. Each step is skipped if its folder is finished."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.runs import Run
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.runs.outcomes import task_outcomes
from agentrl_lab.runs.statistics import paired_gain
from agentrl_lab.train import evaluate, train
from agentrl_lab.utils.files import write_text

Keys = Mapping[str, Any]
# A run's own measurements are kept short, where `Ladder.measure` follows it.
UNMEASURED = {"eval.limit": 1, "eval.both_starts": False}
CURVES = ("reward", "accuracy", "loss", "entropy", "idle_groups", "seconds")
TRANSCRIPTS = 3


@dataclass
class Ladder:
    """Attributes:
    scores: the figures to keep of each episode. The first is the one that counts.
    rungs: for each, its scores task by task, the rung that it is compared with, and transcripts.
    """

    recipe: str
    folder: Path
    scores: Sequence[str] = ("accuracy",)
    rungs: dict[str, Row] = field(default_factory=dict)
    runs: dict[str, Row] = field(default_factory=dict)
    tasks: dict[str, list[Task]] = field(default_factory=dict)

    def train(self, name: str, keys: Keys, recipe: str | None = None) -> Run:
        run = Run(self.folder / name)
        if not run.summary:
            train(recipe or self.recipe, keys, out=run.path, resume=True)
        self.keep_curves(name, run)
        return run

    def keep_curves(self, name: str, run: Run) -> None:
        curves = {key: [round(value, 3) for value in run.curve(key)[1]] for key in CURVES}
        self.runs[name] = {
            "minutes": round(sum(curves["seconds"]) / 60, 1),
            "peak_memory": run.summary["peak_memory"],
            "curves": {key: values for key, values in curves.items() if values},
        }

    def measure(self, name: str, model: str | Path, keys: Keys, *, split: Any = "eval") -> Run:
        run = Run(self.folder / "measured" / name)
        if not run.measurement:
            evaluate(model, keys, recipe=self.recipe, out=run.path, split=split, quiet=False)
        return run

    def best_prompt(self, model: str, prompts: Sequence[str], limit: int, keys: Keys) -> Keys:
        """The one that scores most on training tasks."""

        def score(number: int) -> float:
            own = {**keys, "system_prompt": prompts[number], "eval.limit": limit}
            tried = self.measure(f"prompt-{number}", model, own, split="train")
            return tried.measurement["figures"][self.scores[0]]

        return {"system_prompt": prompts[max(range(len(prompts)), key=score)]}

    def test(
        self,
        name: str,
        model: str | Path,
        keys: Keys,
        below: str | None = None,
        transcripts: int = TRANSCRIPTS,
    ) -> None:
        """Add a rung, measured on the held-out tasks."""
        run = self.measure(re.sub(r"\W+", "-", name), model, keys)
        tasks = sorted(task_outcomes(run.result_episodes()), key=lambda each: each.task.source)
        self.tasks[name] = [each.task for each in tasks]
        scores = {key: [round(task.mean(key), 3) for task in tasks] for key in self.scores}
        shown = [_transcript(task.episodes[0]) for task in tasks[:transcripts]]
        self.rungs[name] = {"below": below, "scores": scores, "transcripts": shown}

    def add_part(
        self, name: str, rung: str, keep: Callable[[Task], bool], below: str | None
    ) -> None:
        """Add a rung's scores on some of its tasks."""
        kept = [*map(keep, self.tasks[rung])]
        scores = {key: [*compress(all_, kept)] for key, all_ in self.rungs[rung]["scores"].items()}
        self.rungs[name] = {"below": below, "scores": scores}

    def test_starts(self, model: str, keys: Keys) -> str:
        """Add the greedy and the sampled start, and name the better."""
        self.test("untrained", model, keys)
        self.test("untrained, sampled", model, {**keys, "eval.temperature": 1.0})
        return self.better("untrained", "untrained, sampled")

    def better(self, *names: str) -> str:
        return max(names, key=lambda name: fmean(self.rungs[name]["scores"][self.scores[0]]))

    def save(self) -> Row:
        results = {"rungs": self.rungs, "runs": self.runs}
        write_text(self.folder / "results.json", json.dumps(results, ensure_ascii=False) + "\n")
        return results


def gain(results: Row, name: str, below: str, score: str) -> tuple[float, float]:
    """The paired change from one rung to another, and the half-width of its 95% interval."""
    return paired_gain(*(results["rungs"][each]["scores"][score] for each in (below, name)))


def describe(results: Row) -> str:
    """As a Markdown table, with the scores in percent."""
    rungs = results["rungs"]
    names = list(next(iter(rungs.values()))["scores"])
    rows = [["Rung", "Tasks", *(f"`{name}`" for name in names), "Gain", "Over"]]
    rows.append(["---"] * len(rows[0]))
    for name, rung in rungs.items():
        row = [name, str(len(rung["scores"][names[0]]))]
        row += [f"{100 * fmean(rung['scores'][each]):.1f}" for each in names]
        if below := rung["below"]:
            change, margin = gain(results, name, below, names[0])
            rows.append([*row, f"{100 * change:+.1f} ± {100 * margin:.1f}", below])
        else:
            rows.append([*row, "", ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _transcript(episode: Row) -> Row:
    (seat,) = episode["seats"].values()
    messages = [message for piece in [*seat["earlier"], seat] for message in piece["messages"]]
    said = [[each["role"], each["content"]] for each in messages if each["role"] != "system"]
    return {"truth": episode["task"]["ground_truth"], "reward": episode["reward"], "messages": said}
