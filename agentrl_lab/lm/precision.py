"""Mixed precision: matrix products in bfloat16, while the weights that learn stay in float32.

bfloat16 keeps about three digits, so a weight stored in it would lose most small updates.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch

Precision = Literal["float32", "bfloat16"]
Wanted = Literal["auto", "float32", "bfloat16"]

# In a narrower model the products are too small to repay the conversions.
WIDE = 512


def choose_precision(wanted: Wanted, device: torch.device, width: int) -> Precision:
    if wanted != "auto":
        return wanted
    return "bfloat16" if width >= WIDE and has_fast_bfloat16(device) else "float32"


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, bfloat16 is emulated, and can be thirty times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (cpu_has("avx512_bf16") or cpu_has("amx_bf16"))


def cpu_has(instructions: str) -> bool:
    """An older torch, as a notebook service may have, does not say. The answer is then no."""
    return hasattr(torch.cpu, "get_capabilities") and bool(
        torch.cpu.get_capabilities().get(instructions)
    )


def set_precision(model: Any, precision: Precision) -> None:
    # Kept on the trunk, so that it goes along into a copy or a critic.
    model.base_model.agentrl_lab_precision = precision


def precision_of(model: Any) -> Precision:
    return getattr(model.base_model, "agentrl_lab_precision", "float32")


def dtype_of(model: Any) -> torch.dtype:
    return getattr(torch, precision_of(model))


def computing(model: Any) -> AbstractContextManager[Any]:
    """Run a model's forward pass within this."""
    if precision_of(model) == "bfloat16":
        return torch.autocast(model.device.type, torch.bfloat16)
    return nullcontext()
