"""Whether a model fits in memory, told from its config before any weight is downloaded or read."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from agentrl_lab.errors import UserError

# A container's allowance, which psutil does not see: under cgroups 2, and under cgroups 1.
CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def weight_sizes(auto_model: Any, config: Any) -> dict[str, int]:
    """How many numbers each weight has. A tensor on the meta device has a shape but no storage."""
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        model = auto_model.from_config(config, trust_remote_code=False)
    return {name: weight.numel() for name, weight in model.named_parameters()}


def device_bytes(device: torch.device) -> int:
    """All that the device has, in use or not, so that only a hopeless case is refused."""
    if device.type not in ("cpu", "mps"):
        return torch.get_device_module(device).get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or it says "max"
            limits.append(int(Path(path).read_text(encoding="utf-8")))
    with suppress(OSError, RuntimeError):  # as on Windows with its performance counters off
        return min(limits) + psutil.swap_memory().total
    return min(limits)


def refuse_if_too_large(work: str, needed: int, device: torch.device, advice: str) -> None:
    if needed > (present := device_bytes(device)):
        raise UserError(
            f"{work} needs at least {needed / 1e9:.1f} GB of memory, "
            f"and device={device} has {present / 1e9:.1f} GB. {advice}"
        )
