"""Time us and a peer on the same work: in turn, each in a fresh process, several times over.

    pip install -r requirements/bench.txt
    python benchmarks/speed.py grpo sft dpo svamp --gsm8k train.jsonl --svamp SVAMP.json
    python benchmarks/speed.py tiny-sft tiny-rlvr --against ../older-checkout
    python benchmarks/speed.py calls search sft-calls sft-long turns --data DIR --against ../older

Run it on an idle machine. Both sides use as many threads as torch does here by default.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.lm.fast.products import as_usual
from agentrl_lab.lm.precision import choose_precision

Result = dict[str, float]
# For each work: its script, the option that it needs, the model's width, and its title.
WORK = {
    "grpo": ("grpo.py", "gsm8k", 576, "GRPO step, SmolLM2-135M-Instruct, 2 × 8 × 32 tokens; TRL"),
    "svamp": ("grpo.py", "svamp", 1024, "Step of svamp, Granite with a tool, 2 × 16; TRL"),
    "sft": ("offline.py", "gsm8k", 576, "SFT step, SmolLM2-135M-Instruct, 8 chats; TRL"),
    "dpo": ("offline.py", "gsm8k", 576, "DPO step, SmolLM2-135M-Instruct, 4 pairs; TRL"),
    "rlvr": ("grpo.py", None, 128, "Step of rlvr, tiny model, 8 × 8; TRL"),
    "rollouts": ("rollouts.py", None, 128, "64 calculator episodes; one at a time, no cache kept"),
    "cartpole": ("cartpole.py", None, 64, "PPO on CartPole-v1; Stable-Baselines3"),
    **{
        name: ("laptop.py", "data", 1024, f"Step of {title}; another checkout")
        for name, title in {
            "calls": "Granite with LoRA, 8 × 6 replies to one long prompt of tools",
            "search": "Granite with all weights, searching XQuAD",
            "sft-calls": "SFT of Granite with LoRA, 24 chats with that prompt",
            "sft-long": "SFT of SmolLM2 with LoRA, one row of 3,000 tokens",
            "turns": "SmolLM2, 8 × 6 episodes of eight new contexts",
        }.items()
    },
    "calls-trl": ("laptop.py", "data", 1024, "The step of calls; TRL"),
    **{
        f"tiny-{name}": ("tiny.py", "against", 128, f"Step of {name}, tiny model; another checkout")
        for name in ("pretrain", "sft", "rlvr", "werewolf")
    },
}


def run(script: str, job: dict[str, Any]) -> Result:
    """A contestant's last line holds its figures."""
    command = [sys.executable, str(Path(__file__).with_name(script)), json.dumps(job)]
    # Importing our package set this, and another checkout must run with its own defaults.
    env = {name: value for name, value in os.environ.items() if name != "THP_MEM_ALLOC_ENABLE"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, env=env)
    if done.returncode:
        sys.exit(f"{script} failed on {job}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def product_rate(precision: str) -> float:
    """The most floating-point operations a second that a large matrix product reaches here."""
    matrix, fastest = torch.randn(2048, 2048).to(getattr(torch, precision)), float("inf")
    product = as_usual(matrix, None)  # with the kernel that is fastest on this processor
    for _ in range(6):
        began = time.perf_counter()
        product(matrix)
        fastest = min(fastest, time.perf_counter() - began)
    return 2 * 2048**3 / fastest


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def report(ours: list[Result], peers: list[Result], precision: str, device: str) -> None:
    print(f"  {'median (range)':24}{'ours':28}peer")
    for name in peers[0]:
        print(f"  {name:24}{spread([r[name] for r in ours]):28}{spread([r[name] for r in peers])}")
    ratios = [peer["seconds"] / our["seconds"] for our, peer in zip(ours, peers, strict=True)]
    for name in ours[0].keys() - peers[0].keys() - {"operations"}:
        print(f"  {name:24}{spread([r[name] for r in ours])}")
    print(f"  We are {spread(ratios)} times as fast.")
    if "operations" in ours[0] and device == "cpu":
        rate = product_rate(precision)
        shares = [100 * r["operations"] / r["seconds"] / rate for r in ours if "operations" in r]
        print(f"  Our products take {spread(shares)}% of this machine's {rate / 1e9:.0f} GFLOP/s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="+", choices=WORK)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gsm8k", help="GSM8K's train.jsonl")
    parser.add_argument("--svamp", help="SVAMP.json")
    parser.add_argument("--data", help="a folder with snips/ and xquad/")
    parser.add_argument("--against", help="another checkout of this project")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--steps", type=int, default=3, help="of SmolLM2. The first is not timed.")
    parser.add_argument(
        "--peer-parts",
        dest="parts",
        type=int,
        choices=[1, 2, 4, 8, 16],
        default=1,
        help="TRL's micro-batches in a step. More take less memory, and hold less padding.",
    )
    parser.add_argument("--peer-checkpointing", dest="checkpointing", action="store_true")
    parser.add_argument("--peer-padding-free", dest="padding_free", action="store_true")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.steps < 2:
        parser.error("--repeats must be at least 1, and --steps at least 2")
    options = vars(arguments)
    for work in arguments.work:
        if (needed := WORK[work][1]) and not (options[needed] and Path(options[needed]).exists()):
            parser.error(f"{work} needs a path in --{needed}")
        if WORK[work][0] == "laptop.py" and work != "calls-trl" and not arguments.against:
            parser.error(f"{work} needs --against")
    place = f"{torch.get_num_threads()} threads" if arguments.device == "cpu" else arguments.device
    for work in arguments.work:
        script, _, width, title = WORK[work]
        precision = choose_precision(arguments.precision, torch.device(arguments.device), width)
        print(f"\n{title} ({precision}, {place})", flush=True)
        results: dict[str, list[Result]] = {"ours": [], "peer": []}
        for seed in range(arguments.repeats):
            for side, found in results.items():
                job = {"work": work, "side": side, "seed": seed, "precision": precision}
                found.append(run(script, options | job))
                figures = ", ".join(f"{name} {value:.3g}" for name, value in found[-1].items())
                print(f"  seed {seed}, {side}: {figures}", flush=True)
        report(results["ours"], results["peer"], precision, arguments.device)


if __name__ == "__main__":
    main()
