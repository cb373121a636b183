"""Time and memory at ten times the batch, the steps and the data rows, each in a fresh process.

python benchmarks/scaling.py
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from agentrl_lab.data import as_json
from agentrl_lab.runs import Run
from agentrl_lab.tasks.sums import sum_tasks

# Nothing is learned, so every step does the same work.
BASE = {"steps": 4, "rollout.prompts": 8, "optim.lr": 1e-12, "eval.limit": 8, "rows": 10_000}


def measure(scratch: Path, name: str, keys: dict[str, float]) -> None:
    data, out, tasks = scratch / f"{name}.jsonl", scratch / name, sum_tasks(1000, held_out=False)
    lines = (json.dumps(as_json(tasks[n % 1000])) + "\n" for n in range(int(keys.pop("rows"))))
    data.write_text("".join(lines), encoding="utf-8")
    words = [f"{key}={value}" for key, value in (keys | {"data.train": data}).items()]
    command = [sys.executable, "-m", "agentrl_lab", "train", "rlvr", *words, "--out", str(out)]
    subprocess.run(command, check=True, capture_output=True)
    run = Run.open(out)
    in_steps, summary = sum(run.curve("seconds")[1]), run.summary
    rest = summary["seconds"] - in_steps
    print(f"{name:18}{in_steps:10.1f}{rest:12.1f}{summary['peak_memory'] / 1e6:10.0f}", flush=True)


if __name__ == "__main__":
    print(f"{'ten times the':18}{'steps, s':>10}{'the rest, s':>12}{'peak MB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), "(none)", dict(BASE))
        for key in ("rollout.prompts", "steps", "rows"):
            measure(Path(folder), key, BASE | {key: 10 * BASE[key]})
