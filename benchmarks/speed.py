"""Time us and a peer on the same work: in turn, each in a fresh process, several times over.

    pip install -r requirements/bench.txt
    python benchmarks/speed.py grpo rlvr rollouts cartpole --gsm8k train.jsonl

Run it on an idle machine. Both sides use as many threads as torch does here by default.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.lm.precision import choose_precision

Result = dict[str, float]
WORK = {
    "grpo": ("grpo.py", "GRPO step, SmolLM2-135M-Instruct, 2 × 8 × 32 tokens; TRL"),
    "rlvr": ("grpo.py", "rlvr, tiny model, 60 steps of 8 × 8; TRL"),
    "rollouts": ("rollouts.py", "64 calculator episodes; one at a time with no cache kept"),
    "cartpole": ("cartpole.py", "PPO on CartPole-v1; Stable-Baselines3"),
}


def run(script: str, job: dict[str, Any]) -> Result:
    """A contestant's last line holds its figures."""
    command = [sys.executable, str(Path(__file__).with_name(script)), json.dumps(job)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        sys.exit(f"{script} failed on {job}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def product_rate(precision: str) -> float:
    """The most floating-point operations a second that a large matrix product reaches here."""
    matrix, fastest = torch.randn(2048, 2048).to(getattr(torch, precision)), float("inf")
    for _ in range(6):
        began = time.perf_counter()
        matrix @ matrix
        fastest = min(fastest, time.perf_counter() - began)
    return 2 * 2048**3 / fastest


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def report(ours: list[Result], peers: list[Result], precision: str) -> None:
    print(f"  {'median (range)':24}{'ours':28}peer")
    for name in peers[0]:
        print(f"  {name:24}{spread([r[name] for r in ours]):28}{spread([r[name] for r in peers])}")
    ratios = [peer["seconds"] / our["seconds"] for our, peer in zip(ours, peers, strict=True)]
    print(f"  We are {spread(ratios)} times as fast.")
    if "operations" in ours[0]:
        rate = product_rate(precision)
        shares = [100 * our["operations"] / our["seconds"] / rate for our in ours]
        print(f"  Our products take {spread(shares)}% of this machine's {rate / 1e9:.0f} GFLOP/s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="+", choices=WORK)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gsm8k", type=Path, help="GSM8K's train.jsonl, for the work `grpo`")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--steps", type=int, default=12, help="of the work `grpo`")
    parser.add_argument(
        "--peer-parts",
        type=int,
        choices=[1, 2, 4, 8],
        default=1,
        help="TRL's micro-batches in a step. One is its fastest, and more take less memory.",
    )
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.steps < 4:
        parser.error("--repeats must be at least 1, and --steps at least 4")
    if "grpo" in arguments.work and not (arguments.gsm8k and arguments.gsm8k.is_file()):
        parser.error("grpo needs --gsm8k, a file of questions")
    options = {"gsm8k": str(arguments.gsm8k), "steps": arguments.steps}
    options |= {"parts": arguments.peer_parts}
    for work in arguments.work:
        script, title = WORK[work]
        width = 576 if work == "grpo" else 128
        precision = choose_precision(arguments.precision, torch.device("cpu"), width)
        print(f"\n{title} ({precision}, {torch.get_num_threads()} threads)", flush=True)
        results: dict[str, list[Result]] = {"ours": [], "peer": []}
        for seed in range(arguments.repeats):
            for side, found in results.items():
                job = {"work": work, "side": side, "seed": seed, "precision": precision}
                found.append(run(script, job | options))
                figures = ", ".join(f"{name} {value:.3g}" for name, value in found[-1].items())
                print(f"  seed {seed}, {side}: {figures}", flush=True)
        report(results["ours"], results["peer"], precision)


if __name__ == "__main__":
    main()
