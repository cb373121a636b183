"""Kill real training processes at 20 random moments. Each run must resume to the same result."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agentrl_lab.train import train
from agentrl_lab.utils.threads import one_thread

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
STEPS = 6
SHARED = {"steps": STEPS, "checkpoint.every": 2, "eval.limit": 2, "eval.every": 4, "device": "cpu"}
LOOPS = {
    # With a critic, Muon and a reward model, which the recipe brings.
    "rlhf-ppo": {
        "rollout.prompts": 2,
        "rollout.max_new_tokens": 6,
        "algo.kl_target": 0.01,
        "warm_start.steps": 3,
        "warm_start.batch_size": 2,
    },
    "sft": {"batch_size": 2, "lora.rank": 2},
    "reward-model": {"batch_size": 2},
    "dpo": {"batch_size": 2},
}


def moments(rng, has_warm_start):
    """Five signs of progress, from the folder's creation to the summary. A kill follows each.

    A clock alone would miss the run on a machine that is faster or busier than expected.
    """

    def exists(pattern):
        return lambda out: any(out.glob(pattern))

    def logged(steps, name="metrics.jsonl"):
        return lambda out: (out / name).exists() and (out / name).read_bytes().count(b"\n") >= steps

    return [
        Path.exists,
        logged(
            rng.randint(1, 3), "warm-start/metrics.jsonl" if has_warm_start else "metrics.jsonl"
        ),
        logged(rng.randint(2, STEPS - 1)),
        logged(STEPS),
        exists(rng.choice([f"checkpoints/step_{STEPS:06d}.pt", "summary.json"])),
    ]


def kill_at(recipe, keys, out, has_come, delay):
    words = [f"{key}={value}" for key, value in keys.items()]
    command = [sys.executable, "-m", "agentrl_lab", "train", recipe, *words, "--out", str(out)]
    settings = os.environ | {"OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(command, cwd=ROOT, env=settings, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 300
        while not has_come(out):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.005)
        time.sleep(delay)
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("recipe", LOOPS)
def test_a_killed_run_resumes_to_the_same_result(recipe, own_files, results, no_charts, tmp_path):
    keys, rng = SHARED | LOOPS[recipe], random.Random(recipe)
    has_warm_start = "warm_start.steps" in keys
    keys |= (
        {"warm_start.data": own_files["sft"]}
        if has_warm_start
        else {"data.train": own_files[recipe]}
    )
    with one_thread():  # as in the killed processes, so that sums are added in the same order
        expected = results(train(recipe, keys, out=tmp_path / "whole", quiet=True).path)
        for number, has_come in enumerate(moments(rng, has_warm_start)):
            out = tmp_path / f"killed-{number}"
            kill_at(recipe, keys, out, has_come, delay=rng.uniform(0, 0.1))
            assert not (out / "report.html").exists(), "the run ended before the kill"
            left = [*out.rglob("*.pt"), *out.rglob("*.partial"), *out.rglob("summary.json")]
            print(recipe, "left", [path.relative_to(out).as_posix() for path in left])
            train(recipe, keys, out=out, resume=True, quiet=True)
            assert results(out) == expected
