"""A stored evaluation: a run folder in which nothing was trained."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from agentrl_lab.errors import UserError
from agentrl_lab.runs import jsonl, shapes
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.runs.folder import FORMAT, MEASUREMENT, Run
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.runs.outcomes import failures, task_outcomes
from agentrl_lab.runs.pages import render
from agentrl_lab.utils.files import filling, write_json, write_text

TASKS = "tasks.jsonl"
KINDS = ("always solved", "learnable", "never solved")
EXAMPLES, LISTED = 3, 500  # episodes of each kind of failure, and tasks, in the report


def store(
    out: Path, config: dict[str, Any], result: dict[str, Any], episodes: Sequence[Row]
) -> Run:
    """`result` has the keys of `measurement.json`."""
    split = result["split"]
    with filling(out) as folder:
        run = Run(folder)
        write_text(
            folder / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        )
        (folder / "rollouts").mkdir()
        jsonl.append(
            run.rollout_file(split, 0), ({"step": 0, "split": split, **e} for e in episodes)
        )
        jsonl.append(folder / TASKS, (task.as_row() for task in task_outcomes(run.episodes())))
        write_json(folder / MEASUREMENT, {"format": FORMAT, **result})
    write_measurement_report(run := Run(out))
    return run


def stored_pass_rates(folder: Path) -> dict[str, float]:
    """By each task's key."""
    if not (folder / TASKS).is_file():
        raise UserError(
            f"{folder} has no {TASKS}. Make it with `agentrl-lab eval --split train --out`."
        )
    return {row["key"]: row["pass_rate"] for row in jsonl.rows(folder / TASKS, shapes.PassRate)}


def describe_tasks(episodes: Sequence[Row]) -> list[str]:
    """How many tasks can be learned from."""
    tasks = task_outcomes(episodes)
    counts = Counter(task.kind for task in tasks)
    if all(len(task.episodes) == 1 for task in tasks):
        return [
            f"Of {len(tasks)} tasks, {counts['always solved']} were solved. To find the learnable "
            "ones, add eval.samples=8 eval.temperature=1."
        ]
    lines = [f"Of {len(tasks)} tasks: {', '.join(f'{counts[kind]} {kind}' for kind in KINDS)}."]
    if partly := sum(task.kind == "never solved" and task.rewards_differ for task in tasks):
        lines.append(f"Of the never solved, {partly} earn rewards that differ, so RL can use them.")
    return lines


def write_measurement_report(run: Run) -> Path:
    episodes = run.result_episodes()
    groups = failures(episodes)
    page = render(
        "measurement.html",
        name=run.path.resolve().name,
        result=run.measurement,
        lines=describe_tasks(episodes) if episodes else [],
        findings=diagnose(run),
        n_episodes=len(episodes),
        failures=[(cause, len(found), _of_other_tasks(found)) for cause, found in groups.items()],
        tasks=sorted(task_outcomes(episodes), key=lambda task: task.pass_rate),
        listed=LISTED,
        config=yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True),
    )
    write_text(run.report, page)
    return run.report


def _of_other_tasks(episodes: list[Row]) -> list[Row]:
    """A few examples, no two of one task."""
    examples = list({str(episode["task"]): episode for episode in episodes}.values())[:EXAMPLES]
    for seat in (seat for episode in examples for seat in episode["seats"].values()):
        seat.pop("spelled", None)  # as messages, since a template's text would bury the reply
    return examples
