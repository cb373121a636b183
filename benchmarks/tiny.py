"""One side of a contest with an earlier checkout, on steps of the tiny model, for `speed.py`.

Both sides run this file, each on the package in its own checkout.
"""

import json
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from unittest.mock import patch

JOB = json.loads(sys.argv[1])
IS_OURS = JOB["side"] == "ours"
sys.path.insert(0, str(Path(__file__).parents[1]) if IS_OURS else JOB["against"])

import yaml  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from agentrl_lab.train import train  # noqa: E402
from agentrl_lab.train.memory import MemoryGauge  # noqa: E402
from agentrl_lab.train.pretrain import loop  # noqa: E402
from agentrl_lab.utils.settings import flatten  # noqa: E402

# For each work: its steps, its recipe, and settings that skip what is not timed.
WORK = {
    "tiny-sft": (20, "sft", {}),
    "tiny-rlvr": (20, "rlvr", {}),
    # The other checkout's recipe, so that both play the same text with the same model.
    "tiny-werewolf": (
        2,
        Path(JOB["against"], "agentrl_lab/train/recipes/werewolf-wolves.yaml"),
        {"warm_start.steps": 0},
    ),
}


def recipe_ticks(work: str) -> list[float]:
    steps, recipe, keys = WORK[work]
    keys |= {"seed": JOB["seed"], "device": "cpu", "eval.limit": 1, "steps": steps + 1}
    with tempfile.TemporaryDirectory() as scratch:  # `train` is the same in every release
        if isinstance(recipe, Path):
            given = yaml.safe_load(recipe.read_text(encoding="utf-8"))
            keys = flatten(given.pop("tiny")) | keys
            (recipe := Path(scratch) / "recipe.yaml").write_text(yaml.dump(given), encoding="utf-8")
        rows = train(recipe, keys, out=Path(scratch) / "run", quiet=True).metrics
    return list(accumulate(row["seconds"] for row in rows))


def pretraining_ticks() -> list[float]:
    ticks: list[float] = []

    @contextmanager
    def clock(*_: object):
        yield lambda *_: ticks.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as scratch, patch.object(loop, "progress", clock):
        loop.pretrain(Path(scratch) / "model", steps=13, seed=JOB["seed"])
    return ticks


def run() -> list[float]:
    """The time at the end of each step. The first step, which sets up kernels, is not counted."""
    return pretraining_ticks() if JOB["work"] == "tiny-pretrain" else recipe_ticks(JOB["work"])


if __name__ == "__main__":
    memory, ticks = MemoryGauge(), run()
    figures = {"seconds": statistics.mean(end - start for start, end in pairwise(ticks))}
    figures["peak GB"] = (memory.peak() or 0) / 1e9
    if IS_OURS and JOB["seed"] == 0:  # the same steps again, since counting slows them
        usual = patch("agentrl_lab.lm.fast.products._onednn_is_faster", lambda: False)
        with usual, FlopCounterMode(display=False) as counter:  # it does not know oneDNN's kernel
            steps = len(run())
        figures["operations"] = counter.get_total_flops() / steps
    print(json.dumps(figures))
