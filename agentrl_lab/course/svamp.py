"""Train the recipe `svamp-rl`, and measure the model before and after with room to finish.

    python -m agentrl_lab.course.svamp SVAMP.json --gsm8k test.jsonl --out runs/svamp-study

Repeat the command to go on after a stop. It writes `results.json`, which the lesson reads.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from agentrl_lab.course.ladders.granite import MODEL, ROOM
from agentrl_lab.course.svamp_split import split_by_story
from agentrl_lab.errors import UserError
from agentrl_lab.runs import Run
from agentrl_lab.runs.statistics import paired_gain
from agentrl_lab.train import evaluate, train
from agentrl_lab.utils.files import write_text

# The gain must not come from a prompt that holds the untrained model back.
FREE_WORDING = {"system_prompt": "Solve the problem with the calculator. Then give the number."}
GSM8K_PROBLEMS = 100
CURVES = ("lenient_accuracy", "accuracy", "idle_groups", "entropy", "length", "seconds")
Episodes = list[dict[str, Any]]


def study(svamp: str | Path, out: Path, gsm8k: str | Path | None = None) -> dict[str, Any]:
    """Split, train and measure, skipping what `out` already holds."""
    data = {"data.train": out / "data" / "train.jsonl", "data.eval": out / "data" / "test.jsonl"}
    if not data["data.eval"].exists():
        split_by_story(svamp, out / "data")
    run = Run(out / "run")
    if not (run.path / "summary.json").exists():
        # Its own measurements are kept short, since those below repeat them with more room.
        train("svamp-rl", data | {"eval.limit": 2}, out=run.path, resume=True)

    sets: dict[str, dict[str, Any]] = {"svamp": data | {"eval.limit": 1000}}
    if gsm8k:
        sets["gsm8k"] = data | {"data.eval": gsm8k, "eval.limit": GSM8K_PROBLEMS}
    played = {
        "svamp/free wording": play(MODEL, sets["svamp"] | FREE_WORDING, out / "svamp-free.json")
    }
    for name, keys in sets.items():
        played[f"{name}/before"] = play(MODEL, keys, out / f"{name}-before.json")
        played[f"{name}/after"] = play(run.path, keys, out / f"{name}-after.json")
    results = {
        "curves": {
            name: [[round(v, 3) for v in axis] for axis in run.curve(name)] for name in CURVES
        },
        "peak_memory": run.summary["peak_memory"],
        "stories": [episode["task"]["info"]["story"] for episode in played["svamp/before"]],
        "scores": {name: _scores(episodes) for name, episodes in played.items()},
        "examples": _examples(played["svamp/before"], played["svamp/after"]),
    }
    write_text(out / "results.json", json.dumps(results) + "\n")
    return results


def play(model: str | Path, keys: dict[str, Any], file: Path) -> Episodes:
    """Greedy held-out episodes, which are kept in `file`."""
    if not file.exists():
        recipe = "svamp-rl" if model == MODEL else None
        write_text(
            file, json.dumps(evaluate(model, keys | ROOM, recipe=recipe, quiet=False).episodes)
        )
    return json.loads(file.read_text(encoding="utf-8"))


def describe(results: dict[str, Any]) -> str:
    """A line for each comparison, with the 95% interval of its paired gain."""
    lines, scores = [], results["scores"]
    for start in scores:
        if start.endswith("/after"):
            continue
        data = start.partition("/")[0]
        for reader in ("lenient", "strict"):
            before, after = scores[start][reader], scores[f"{data}/after"][reader]
            gain, margin = paired_gain(before, after)
            line = f"{start:20}{reader:9}{sum(before) / len(before):6.1%} -> "
            line += f"{sum(after) / len(after):5.1%} of {len(after)}: "
            line += f"{100 * gain:+5.1f} ± {100 * margin:.1f} points"
            if data == "svamp":
                line += (
                    f", ± {100 * paired_gain(before, after, results['stories'])[1]:.1f} by story"
                )
            lines.append(line)
    return "\n".join(lines)


def _scores(episodes: Episodes) -> dict[str, list[int]]:
    names = {"lenient": "lenient_accuracy", "strict": "accuracy", "calls": "tool_calls"}
    scores = {name: [int(e["scores"][key]) for e in episodes] for name, key in names.items()}
    return scores | {"cut_short": [int(e["truncated"] or e["end"] != "done") for e in episodes]}


def _examples(before: Episodes, after: Episodes) -> list[dict[str, Any]]:
    """The first problem of each kind: mended by training, broken by it, and still wrong."""
    examples: dict[tuple[float, ...], dict[str, Any]] = {}
    for pair in zip(before, after, strict=True):
        old, new = ([m["content"] for m in e["seats"]["assistant"]["messages"][2:]] for e in pair)
        task, outcome = pair[0]["task"], tuple(e["scores"]["lenient_accuracy"] for e in pair)
        example = {"problem": task["query"], "truth": task["ground_truth"]}
        examples.setdefault(outcome, example | {"before": old, "after": new})
    return [examples[outcome] for outcome in [(0, 1), (1, 0), (0, 0)] if outcome in examples]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("svamp", help="SVAMP.json")
    parser.add_argument("--gsm8k", help="GSM8K's test.jsonl, to measure transfer")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    try:
        print(describe(study(arguments.svamp, arguments.out, arguments.gsm8k)))
    except UserError as error:
        sys.exit(str(error))
