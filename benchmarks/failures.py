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

from agentrl_lab.data import Task
from agentrl_lab.envs import Turn
from agentrl_lab.runs import Run, jsonl
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.train import train


class Walk:
    """Reach a door that is one step north or south, and one east or west."""

    MOVES = (("north", "south"), ("east", "west"))

    def __init__(self, task: Task) -> None:
        self.way = [1 if task.seed & bit else -1 for bit in (1, 2)]

    def reset(self) -> Turn:
        parts = [f"{abs(n)} {m[n < 0]}" for n, m in zip(self.way, self.MOVES, strict=True) if n]
        text = f"The door is {' and '.join(parts)} of you. Which way do you step?"
        ask, legal = {"me": [{"role": "user", "content": text}]}, {"me": sum(self.MOVES, ())}
        return Turn(ask, scores={"accuracy": 0}, choices=legal, new_context=["me"])

    def step(self, replies: Any) -> Turn:
        for axis, pair in enumerate(self.MOVES):
            self.way[axis] += (replies["me"].text == pair[1]) - (replies["me"].text == pair[0])
        return self.reset() if any(self.way) else Turn(reward=1, scores={"accuracy": 1})


STORED = Path(__file__).parents[1] / "tests" / "fixtures" / "failures"
SMOL = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
GRANITE = {"model": "ibm-granite/granite-4.0-350m", "lora.rank": 16}
COMMON = {"data.train": "word-problems", "steps": 4, "eval.limit": 8, "eval.both_starts": False}
COMMON |= {"rollout.prompts": 4, "rollout.samples": 4, "rollout.max_new_tokens": 48}
COMMON |= {"eval.metric": "accuracy"}
STEADY = {"optim.warmup": 0, "optim.schedule": "constant", "rollout.temperature": 1}
WALKING = {"env": Walk, "rollout.samples": 8, "rollout.max_turns": 6, "optim.freeze": "embed"}
RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    # It was not trained to call tools.
    "unused_tool": ("svamp-rl", SMOL | {"reward": "answer", "rollout.temperature": 0.7}),
    # The reward wants a marker that the prompt does not ask for.
    "missed_answers": ("svamp-rl", GRANITE | STEADY | {"reward": "strict_integer"}),
    # The sums are too hard for it.
    "zero_reward": ("rlvr", SMOL | {"data.train": "sums"}),
    # Rates that are far too high.
    "sudden_fall": ("svamp-rl", GRANITE | STEADY | {"lora.rank": 0, "optim.lr": 1e-4, "steps": 5}),
    "entropy_collapse": ("rlvr", SMOL | WALKING | {"optim.lr": 1e-3, "steps": 8}),
    "solved": ("svamp-rl", GRANITE | STEADY | {"optim.lr": 5e-5, "data.train": "sums", "steps": 6}),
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
