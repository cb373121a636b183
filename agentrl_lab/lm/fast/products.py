"""Quicker ways for a CPU to multiply the few rows of a decoding step by a large matrix.

The usual kernel cuts the matrix into small tiles on each call, which then takes a third of the time
or more. The operations here are the ones that `torch.compile` uses, and are no public interface:
without them a model runs as usual. They give no gradient.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from agentrl_lab.lm.precision import WIDE, cpu_has, dtype_of, has_fast_bfloat16

# Makes a linear layer from a weight and a bias.
Product = Callable[[Tensor, Tensor | None], Callable[[Tensor], Tensor]]

REPAID_AFTER = 24  # tokens, for making tiles
MOST_BYTES = 2**30  # since the tiles are a second copy of the weights
FEW_ROWS, MANY_ROWS = 32, 128


def as_usual(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    return functools.partial(linear, weight=weight, bias=bias)


def for_decoding(model: Any, n_tokens: int) -> Product:
    """The quickest way to decode this many tokens with this model."""
    needed = "_reorder_linear_weight", "_linear_pointwise"
    if not (
        model.config.hidden_size >= WIDE
        and model.device.type == "cpu"
        and cpu_has("avx2")
        and all(hasattr(torch.ops.mkldnn, name) for name in needed)
    ):
        return as_usual
    if dtype_of(model) == torch.float32:
        return _flipped
    pays = n_tokens >= REPAID_AFTER and 2 * model.num_parameters() <= MOST_BYTES
    return _tiled if pays and has_fast_bfloat16(model.device) else as_usual


def _flipped(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """x Wᵀ as (W xᵀ)ᵀ, so that the kernel cuts up the small x and reads W as it lies."""

    def layer(x: Tensor) -> Tensor:
        if len(x) >= MANY_ROWS:
            return linear(x, weight, bias)
        x = x.contiguous()
        y = (_onednn(weight, x, None) if len(x) < FEW_ROWS else weight @ x.T).T.contiguous()
        return y if bias is None else y + bias

    return layer


def _tiled(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """Cut the matrix into tiles once, for all tokens."""
    tiles = torch.ops.mkldnn._reorder_linear_weight(weight, 16)
    return lambda x: _onednn(x.to(weight.dtype), tiles, bias)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
