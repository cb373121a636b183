"""Lay the weights out once for the CPU's matrix kernel, instead of once for every token.

The kernel reads a matrix in small tiles, and cuts it into those on each call. With the few rows of
a decoding step, that takes a third of the time or more. These operations are the ones that
`torch.compile` uses, and are no public interface: without them a model runs as usual.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from agentrl_lab.lm.precision import WIDE, cpu_has, dtype_of, has_fast_bfloat16

Apply = Callable[[nn.Module, Tensor], Tensor]

REPAID_AFTER = 24  # tokens
MOST_BYTES = 2**30  # since the tiles are a second copy of the weights


def as_usual(layer: nn.Module, x: Tensor) -> Tensor:
    return layer(x)


def tiles_pay(model: Any, n_tokens: int) -> bool:
    """Whether tiles can be had here, and would speed up decoding this many tokens."""
    dtype, needed = dtype_of(model), ("_reorder_linear_weight", "_linear_pointwise")
    return (
        n_tokens >= REPAID_AFTER
        and model.config.hidden_size >= WIDE
        and model.device.type == "cpu"
        and cpu_has("avx2")
        and (dtype == torch.float32 or has_fast_bfloat16(model.device))
        and all(hasattr(torch.ops.mkldnn, name) for name in needed)
        and model.num_parameters() * dtype.itemsize <= MOST_BYTES
    )


class Tiles:
    """Applies linear layers as they were when it first met them, and with no gradient."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self._tiled: dict[nn.Module, tuple[Tensor, Tensor | None]] = {}

    def __call__(self, layer: nn.Module, x: Tensor) -> Tensor:
        if type(layer) is not nn.Linear:  # such as one with a LoRA adapter
            return layer(x)
        if layer not in self._tiled:
            weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.to(self.dtype), 16)
            self._tiled[layer] = weight, None if layer.bias is None else layer.bias.to(self.dtype)
        weight, bias = self._tiled[layer]
        return torch.ops.mkldnn._linear_pointwise(x.to(self.dtype), weight, bias, "none", [], "")
