"""Mixed precision: matrix products in bfloat16, while the weights that learn stay in float32.

bfloat16 keeps about three digits, so a weight stored in it would lose most small updates. A GPU
without it, such as a T4, uses float16. That has a narrow range, so the trainer scales the loss.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch

Precision = Literal["float32", "bfloat16", "float16"]
Wanted = Literal["auto", "float32", "bfloat16", "float16"]

# In a narrower model the products are too small to repay the conversions.
WIDE = 512
PRECISION = "agentrl_lab_precision"  # the attribute that holds a model's


def choose_precision(wanted: Wanted, device: torch.device, width: int) -> Precision:
    if wanted != "auto":
        return wanted
    if width < WIDE:
        return "float32"
    if has_fast_bfloat16(device):
        return "bfloat16"
    return "float16" if device.type == "cuda" else "float32"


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
    setattr(model.base_model, PRECISION, precision)


def precision_of(model: Any) -> Precision:
    return getattr(model.base_model, PRECISION, "float32")


def dtype_of(model: Any) -> torch.dtype:
    return getattr(torch, precision_of(model))


def computing(model: Any) -> AbstractContextManager[Any]:
    """Run a model's forward pass within this."""
    if precision_of(model) != "float32":
        return torch.autocast(model.device.type, dtype_of(model))
    return nullcontext()
