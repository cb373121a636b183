"""Train an exported folder on the real OpenRLHF, Ray, DeepSpeed and vLLM, with no GPU."""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agentrl_lab.backends.openrlhf.flags import Flags, as_words
from agentrl_lab.backends.openrlhf.install import BASELINE, python_of
from agentrl_lab.errors import UserError
from agentrl_lab.rollout.engines.offline import (
    LOOPBACK_ONLY,
    RAY_WORKERS,
    VLLM_ON_CPU,
    private_home,
)
from agentrl_lab.utils.progress import progress

SITE = Path(__file__).with_name("cpu_site")
HARDWARE: Flags = {
    "vllm.num_engines": 1,
    "vllm.enforce_eager": True,
    "ds.zero_stage": 0,
    "ds.attn_implementation": "eager",
}
SETTINGS = LOOPBACK_ONLY | RAY_WORKERS | VLLM_ON_CPU
SETTINGS |= {
    "DS_ACCELERATOR": "cpu",
    "PYTHONDONTWRITEBYTECODE": "",  # or each process compiles torch again
}
THEIR_METRICS = {
    "rollout/reward_mean": "reward",
    "rollout/response_length_mean": "length",
    "rollout/truncated_rate": "truncated",
    "timing/step_total": "seconds",
}


def launch(exported: Path, flags: Flags, log: Path, steps: int) -> None:
    command = [str(python_of(BASELINE)), str(SITE / "train_on_cpu.py")]
    command += [word for words in as_words(flags) for word in words]
    with tempfile.TemporaryDirectory() as home, log.open("wb") as file:
        settings = os.environ | SETTINGS | private_home(Path(home)) | {"PYTHONPATH": str(SITE)}
        process = subprocess.Popen(
            command, cwd=exported, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        try:
            with progress("OpenRLHF step", steps) as bar:
                for line in process.stdout or []:
                    file.write(line)
                    file.flush()
                    if found := re.search(rb"Global step (\d+):.*reward_mean': (-?[\d.]+)", line):
                        bar.set_postfix_str(f"reward {float(found[2]):.2f}", refresh=False)
                        bar.update(int(found[1]) - bar.n)
            process.wait()
        finally:
            if process.poll() is None:
                _stop(psutil.Process(process.pid))
    if process.returncode:
        text = log.read_text(encoding="utf-8", errors="replace")
        cause = re.findall(r"\w*(?:Error|Failed)\b.*", text) or ["no error was printed"]
        raise UserError(f"OpenRLHF stopped: {cause[-1][:300]}\nIts log is {log}")


def _stop(process: psutil.Process) -> None:
    for each in [*process.children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def read_metrics(folder: Path) -> dict[int, dict[str, float]]:
    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    rows: dict[int, dict[str, float]] = {}
    for theirs, ours in THEIR_METRICS.items():
        for event in events.Scalars(f"train/{theirs}"):
            rows.setdefault(event.step, {})[ours] = event.value
    return rows
