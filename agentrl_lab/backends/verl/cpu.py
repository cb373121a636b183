"""Train an exported folder on the real verl, with CPU workers in place of its GPU ones.

python -m agentrl_lab.backends.verl.cpu EXPORT OUT --python .agentrl/verl/bin/python
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from agentrl_lab.backends.verl.overrides import ACTOR, ROLLOUT
from agentrl_lab.rollout.engines.offline import LOOPBACK_ONLY, RAY_WORKERS, private_home

SITE = Path(__file__).with_name("cpu_site")
SETTINGS = LOOPBACK_ONLY | RAY_WORKERS
SETTINGS |= {"VERL_USE_EXTERNAL_MODULES": "verl_on_cpu", "VERL_PLATFORM": "cpu"}
SETTINGS |= {"PYTHONPATH": str(SITE), "PYTHONDONTWRITEBYTECODE": "", "TQ_NUM_THREADS": "1"}
HARDWARE = [
    "trainer.device=cpu",
    f"{ROLLOUT}.name=cpu",
    "trainer.n_gpus_per_node=1",
    "+ray_kwargs.ray_init.num_gpus=1",
    "+ray_kwargs.ray_init.include_dashboard=false",
    "+actor_rollout_ref.model.override_config.attn_implementation=sdpa",
    "actor_rollout_ref.model.use_remove_padding=false",  # it needs flash-attn
    "actor_rollout_ref.model.enable_gradient_checkpointing=false",
    "actor_rollout_ref.ref.fsdp_config.use_torch_compile=false",
    f"{ACTOR}.fsdp_config.use_torch_compile=false",
    f"{ACTOR}.fsdp_config.optimizer_offload=false",
    # Each is a process that holds torch.
    f"{ROLLOUT}.agent.num_workers=1",
    "reward.num_workers=1",
    "data.dataloader_num_workers=0",
]


def train_on_cpu(exported: Path, out: Path, python: Path, overrides: Sequence[str] = ()) -> int:
    """Runs the export's own `run_gpu.sh`, and returns its exit status."""
    path = f"{python.absolute().parent}{os.pathsep}{os.environ['PATH']}"
    places = {"PATH": path, "OUTPUT": str(out.absolute())}
    with tempfile.TemporaryDirectory() as home:
        variables = os.environ | SETTINGS | private_home(Path(home)) | places
        command = ["bash", str(exported / "run_gpu.sh"), *HARDWARE, *overrides]
        return subprocess.run(command, env=variables, check=False).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other words go to verl.")
    parser.add_argument("exported", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--python", type=Path, default=Path(".agentrl/verl/bin/python"))
    given, overrides = parser.parse_known_args()
    sys.exit(train_on_cpu(given.exported, given.out, given.python, overrides))
