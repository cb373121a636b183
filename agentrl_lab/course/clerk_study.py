"""Train and measure the recipe `clerk`: `python -m agentrl_lab.course.clerk_study [FOLDER]`.

The command writes the results that the last lesson shows. Repeat it to go on after a stop.
"""

import json
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.api.server import Server
from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.clerks import dialogue
from agentrl_lab.course.walks import MODEL
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.rollout.batched_writer import BatchedWriter
from agentrl_lab.runs import Run
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.runs.paired import compare_tasks
from agentrl_lab.runs.statistics import rate_interval
from agentrl_lab.train import evaluate, train
from agentrl_lab.utils.files import write_text

RECORD = "labs/v1_0/recorded_clerk.json"
QUESTIONS = "labs/v1_0/general_questions.csv"  # written by a language model
QUICK_MEASURE = {"eval.limit": 16, "eval.both_starts": False}  # for the run's own evaluations
UNTRAINED = {"eval.limit": 64}  # its episodes are long, and all fail
KINDS = "first in stock", "only the second", "neither"


def mentions_answer(attempt: Attempt) -> bool:
    """A lenient reader: the reply holds the right answer as a whole word, in any sentence."""
    return bool(re.search(rf"\b{re.escape(attempt.task.ground_truth)}\b", attempt.response, re.I))


def general_questions() -> dict[str, Any]:
    """Settings for the recipe `rlvr` that measure a model outside the shop, with no tools."""
    data = {"data.eval": Course.find().root / QUESTIONS, "eval.limit": 80}
    return data | {"reward": mentions_answer, "system_prompt": "", "rollout.max_new_tokens": 24}


def record(out: Path) -> dict[str, Any]:
    """Train and measure, skipping what the folder `out` already holds."""

    def measured(
        name: str, model: str | Path, recipe: str | Path, keys: dict[str, Any]
    ) -> list[Row]:
        if not Run(out / name).measurement:
            torch.manual_seed(0)
            evaluate(model, keys, recipe=recipe, out=out / name, quiet=False)
        return Run(out / name).result_episodes()

    run = train("clerk", {"model": MODEL} | QUICK_MEASURE, out=out / "run", resume=True)
    models: dict[str, str | Path] = {
        "untrained": MODEL,
        "SFT": run.path / "warm-start" / "model",
        "RL": run.path / "model",
    }
    rungs = {
        "untrained, greedy": measured("greedy", MODEL, "clerk", UNTRAINED),
        "untrained, sampled": measured(
            "sampled", MODEL, "clerk", UNTRAINED | {"eval.temperature": 1}
        ),
        "SFT, greedy": measured("sft", models["SFT"], "clerk", {}),
        "RL, greedy": measured("rl", models["RL"], "clerk", {}),
    }
    general = {
        name: measured(f"general-{name}", model, "rlvr", general_questions())
        for name, model in models.items()
    }
    writer = BatchedWriter(load_policy(str(models["RL"])), 16, max_new_tokens=32)
    with closing(Server(writer, "clerk")) as server:
        measured("served", f"{server.address}/v1", run.path / "config.yaml", {})
    return {
        "model": MODEL,
        "curves": {name: run.curve(name)[1] for name in ("accuracy", "idle_groups")},
        "rungs": {name: _visits(episodes) for name, episodes in rungs.items()},
        "general": {name: _answers(episodes) for name, episodes in general.items()},
        "served": str(compare_tasks(run.path, out / "served")),
    }


def describe(results: dict[str, Any]) -> str:
    """Each rung's accuracy with its 95% interval, and its right visits of each kind."""
    lines = [f"{'':20}{'accuracy':24}" + "".join(f"{kind:>17}" for kind in KINDS)]
    for name, rung in results["rungs"].items():
        right = rung["accuracy"]
        low, high = rate_interval(rate := sum(right) / len(right), len(right))
        line = f"{name:20}" + f"{rate:.1%} ({low:.1%} to {high:.1%})".ljust(24)
        for kind in KINDS:
            own = [each for each, its in zip(right, rung["kinds"], strict=True) if its == kind]
            line += f"{sum(own)} of {len(own)}".rjust(17)
        lines.append(line)
    return "\n".join(lines)


def _kind(episode: Row) -> str:
    first, second = (not word.endswith("=0") for word in episode["task"]["ground_truth"].split())
    return KINDS[0 if first else 1 if second else 2]


def _visits(episodes: list[Row]) -> dict[str, Any]:
    """The scores, and the first right and the first wrong visit of each kind."""
    examples: dict[str, str] = {}
    for episode in episodes:
        outcome = "right" if episode["scores"]["accuracy"] else "wrong"
        text = dialogue(episode["seats"]["assistant"]["messages"])
        shelf = episode["task"]["ground_truth"]
        examples.setdefault(f"{_kind(episode)}, {outcome}", f"shelf: {shelf}\n{text}")
    names = "accuracy", "questions", "tool_calls"
    scores = {name: [int(episode["scores"][name]) for episode in episodes] for name in names}
    return scores | {"kinds": [*map(_kind, episodes)], "examples": examples}


def _answers(episodes: list[Row]) -> dict[str, Any]:
    return {
        "right": [int(episode["reward"]) for episode in episodes],
        "replies": [e["seats"]["assistant"]["messages"][-1]["content"] for e in episodes],
        "questions": [episode["task"]["query"] for episode in episodes],
    }


if __name__ == "__main__":
    results = record(Path(sys.argv[1] if sys.argv[1:] else "runs/clerk-study"))
    write_text(Course.find().root / RECORD, json.dumps(results) + "\n")
    print(describe(results))
