"""Run the walk-through's commands as the page gives them."""

import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentrl_lab.runs import Run
from agentrl_lab.runs.paired import compare_tasks

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"


@pytest.mark.slow
def test_the_walkthrough(public, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTRL_LAB_DATA", str(public("snips").parent))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = Path(os.environ.get("AGENTRL_LAB_RESULTS", tmp_path), "walkthrough").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(folder)
    page, said = PAGE.read_text(encoding="utf-8"), ""
    Path("calls.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", page)[1], encoding="utf-8")
    with ExitStack() as servers:
        for number, line in enumerate(re.findall(r"(?m)^agentrl-lab (.*)", page)):
            command, log = (
                [sys.executable, "-m", "agentrl_lab", *shlex.split(line)],
                Path(f"{number}.log"),
            )
            if line.startswith("serve"):
                server = servers.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
                servers.callback(server.terminate)
                assert b"Serving" in server.stdout.readline()
            elif not log.exists():
                began = time.monotonic()
                done = subprocess.run(command, capture_output=True, encoding="utf-8")
                assert done.returncode == 0, done.stderr
                seconds = time.monotonic() - began
                log.write_text(f"$ {line}\n{done.stderr}{done.stdout}{seconds:.0f} s\n", "utf-8")
            if log.exists():
                print(output := log.read_text(encoding="utf-8"), flush=True)
                said += output

    gain, margin = compare_tasks("runs/start", "runs/rl").gain
    assert gain > margin
    assert re.search(r"On irrelevance, .*: -\d\d\.\d ±", said)
    assert abs(compare_tasks("runs/rl", "runs/served").gain[0]) < 0.15
    estimate = float(re.search(r"Memory: about (\S+) GB", said)[1])
    assert estimate == pytest.approx(Run(Path("runs/rl")).summary["peak_memory"] / 1e9, rel=0.3)
