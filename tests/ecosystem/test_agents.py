"""Agents on the real frameworks, each in a process of its own. Run with loopback alone."""

import subprocess
import sys
from pathlib import Path

import pytest

from agentrl_lab.runs import Run

AGENTS = sorted((Path(__file__).parents[2] / "examples" / "agents").glob("*.py"))
# Differs between most replies, so that even a model that never solves a task has a gradient.
REWARD = "def reward(attempt):\n    return sum(map(ord, str(attempt.replies))) % 7\n"
pytestmark = [
    pytest.mark.ecosystem,
    pytest.mark.skipif(sys.platform == "win32", reason="it sets a limit with ulimit"),
]


@pytest.mark.parametrize("agent", AGENTS, ids=lambda path: path.stem)
def test_it_trains_quietly_with_few_open_files(agent, tmp_path):
    (reward := tmp_path / "reward.py").write_text(REWARD, encoding="utf-8")
    sizes = "steps=1 eval.limit=4 rollout.max_new_tokens=40 rollout.max_turns=3 rollout.prompts=5"
    command = [sys.executable, "-m", "agentrl_lab", "train", "calculator", *sizes.split()]
    command += [f"agent={agent}", f"reward={reward}", "--out", tmp_path / "run"]
    limited = ["bash", "-c", 'ulimit -n 256 && exec "$@"', "-", *command]
    done = subprocess.run(limited, capture_output=True, encoding="utf-8")
    output = done.stdout + done.stderr
    assert done.returncode == 0, output[-3000:]
    assert "Traceback" not in output and len(output.splitlines()) < 20, output[-3000:]
    rows = Run.open(tmp_path / "run").metrics
    assert all(row["grad_norm"] > 0 and row["sampler_gap"] < 1e-3 for row in rows)
    assert not any(row.get("dropped") or row.get("unplayed") for row in rows)
