"""Make real models fail in the ways that the doctor names, and store the runs for its tests.

    python benchmarks/failures.py [NAME ...]

Only the config, the curves, the summary and the text of the last episodes are kept. The tasks are
the course's own, which are synthetic.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from agentrl_lab.runs import Run, jsonl
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.train import train

STORED = Path(__file__).parents[1] / "tests" / "fixtures" / "failures"
SMOL = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
GRANITE = {"model": "ibm-granite/granite-4.0-350m", "lora.rank": 16}
COMMON = {"data.train": "word-problems", "steps": 4, "eval.limit": 8, "eval.both_starts": False}
COMMON |= {"rollout.prompts": 4, "rollout.samples": 4, "rollout.max_new_tokens": 48}
COMMON |= {"eval.metric": "accuracy"}
STEADY = {"optim.warmup": 0, "optim.schedule": "constant", "rollout.temperature": 1}
RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    # It was not trained to call tools.
    "unused_tool": ("svamp", SMOL | {"reward": "answer", "rollout.temperature": 0.7}),
    # The reward wants a marker that the prompt does not ask for.
    "missed_answers": ("svamp", GRANITE | STEADY | {"reward": "strict_integer"}),
    # The sums are too hard for it.
    "zero_reward": ("rlvr", SMOL | {"data.train": "sums"}),
    # Rates that are far too high, on all weights and on adapters.
    "sudden_fall": ("svamp", GRANITE | STEADY | {"lora.rank": 0, "optim.lr": 1e-4, "steps": 5}),
    "entropy_collapse": ("svamp", GRANITE | STEADY | {"optim.lr": 1e-3, "steps": 8}),
    "solved": ("svamp", GRANITE | STEADY | {"optim.lr": 5e-5, "data.train": "sums", "steps": 6}),
}


def store(run: Run, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "rollouts").mkdir(parents=True)
    for name in "config.yaml", "metrics.jsonl", "summary.json":
        shutil.copy(run.path / name, folder)
    episodes = run.rollouts("train", last := run.summary["steps"])
    for episode in episodes:
        for name, seat in episode["seats"].items():
            episode["seats"][name] = {key: seat[key] for key in ("messages", "turns", "tools")}
    jsonl.append(Run(folder).rollout_file("train", last), episodes)


if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        recipe, keys = RUNS[name]
        with tempfile.TemporaryDirectory() as scratch:
            store(train(recipe, COMMON | keys, out=scratch, quiet=True), STORED / name)
        run = Run(STORED / name)
        print(name, [finding.name for finding in diagnose(run)])
        for figure in "reward", "accuracy", "surprise", "tool_calls":
            print(f"  {figure}:", *(f"{value:.2f}" for value in run.curve(figure)[1]), flush=True)
