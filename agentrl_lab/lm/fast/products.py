"""Quicker ways for a CPU to multiply by a weight matrix.

The oneDNN operations here are the ones that `torch.compile` uses, and are no public interface:
without them a model runs as usual.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from agentrl_lab.lm.precision import WIDE, cpu_has, dtype_of, has_fast_bfloat16

# Makes a linear layer from a weight and a bias.
Product = Callable[[Tensor, Tensor | None], Callable[[Tensor], Tensor]]

REPAID_AFTER = 24  # tokens, for making tiles
MOST_BYTES = 2**30  # since the tiles are a second copy of the weights
FEW_ROWS, MANY_ROWS = 4, 128


def as_usual(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """For any number of rows, with gradients."""
    if not (weight.is_cpu and weight.dtype == torch.float32 and _onednn_is_faster()):
        return functools.partial(linear, weight=weight, bias=bias)

    def layer(x: Tensor) -> Tensor:
        if x.ndim != 2 or len(x) < MANY_ROWS:
            return linear(x, weight, bias)
        y = _OneDnnProduct.apply(x, weight)
        return y if bias is None else y + bias

    return layer


@functools.cache
def _onednn_is_faster() -> bool:
    """PyTorch multiplies float32 with MKL, which leaves AVX-512 unused on AMD's processors."""
    is_amd = cpu_has("avx512_f") and "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    return is_amd and hasattr(torch.ops.mkldnn, "_linear_pointwise")


class _OneDnnProduct(torch.autograd.Function):
    """x Wᵀ. oneDNN compiles a kernel for each new shape, so the rows are padded to a few sizes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn(_padded(x), weight, None)[: len(x)]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (x, weight), gradient = ctx.saved_tensors, _padded(incoming[0])
        for_x, for_weight = ctx.needs_input_grad
        return (
            _onednn(gradient, weight.T, None)[: len(x)] if for_x else None,
            _onednn(_padded(x).T, gradient.T, None).T if for_weight else None,
        )


def _padded(x: Tensor) -> Tensor:
    """Rows of zeros up to one of eight sizes in each doubling."""
    missing = -len(x) % 2 ** (len(x).bit_length() - 4)
    return torch.cat([x, x.new_zeros(missing, x.shape[1])]) if missing else x.contiguous()


def for_decoding(model: Any, n_tokens: int) -> Product:
    """The quickest way to decode this many tokens with this model. It gives no gradient.

    The usual kernel cuts the matrix into small tiles on each call. With the few rows of a decoding
    step, that takes a third of the time or more.
    """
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
    is_fast = dtype_of(model) == torch.bfloat16 and has_fast_bfloat16(model.device)
    return _tiled if pays and is_fast else as_usual


def _flipped(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """x Wᵀ as (W xᵀ)ᵀ, so that the kernel cuts up the small x and reads W as it lies."""
    usual = as_usual(weight, bias)

    def layer(x: Tensor) -> Tensor:
        if len(x) >= MANY_ROWS:
            return usual(x)
        # The kernel is quickest on whole registers of 16 numbers.
        rows = pad(x, (0, 0, 0, -len(x) % 16)) if len(x) > FEW_ROWS else x.contiguous()
        y = _onednn(weight, rows, None).T[: len(x)].contiguous()
        return y if bias is None else y + bias

    return layer


def _tiled(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """Cut the matrix into tiles once, for all tokens."""
    tiles = torch.ops.mkldnn._reorder_linear_weight(weight, 16)
    return lambda x: _onednn(x.to(weight.dtype), tiles, bias)


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
