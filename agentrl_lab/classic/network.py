"""A small tanh network, with its backward pass written out.

It computes what `nn.Sequential` and autograd would. At this size their bookkeeping for each
operation costs about as much as the arithmetic.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Network(nn.Sequential):
    """(..., inputs) -> (..., outputs), through two hidden layers."""

    def __init__(self, n_inputs: int, hidden: int, n_outputs: int, last_gain: float) -> None:
        sizes = (n_inputs, hidden), (hidden, hidden), (hidden, n_outputs)
        layers = [nn.Linear(*size) for size in sizes]
        for layer, gain in zip(layers, (2**0.5, 2**0.5, last_gain), strict=True):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        super().__init__(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu or input.ndim != 2:
            return super().forward(input)
        linear = [layer for layer in self if isinstance(layer, nn.Linear)]
        weights = [each for layer in linear for each in (layer.weight, layer.bias)]
        if torch.is_grad_enabled():
            return _Backpropagation.apply(input, *weights)
        return _activations(input, weights)[-1]


def _activations(x: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    """The input, and what each layer makes of it. `weights` is a matrix and a bias for each."""
    found = [x]
    for at in (0, 2, 4):
        found.append(nn.functional.linear(found[-1], weights[at], weights[at + 1]))
        if at < 4:
            # In place, and by NumPy, whose tanh is several times as quick on some CPUs.
            values = found[-1].numpy()
            np.tanh(values, out=values)
    return found


class _Backpropagation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *weights: Tensor) -> Tensor:
        *inputs, output = _activations(x, weights)
        ctx.save_for_backward(*inputs, *weights[::2])
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        x, h1, h2, w1, w2, w3 = ctx.saved_tensors
        # The gradient at each layer's output, before its tanh, whose slope is 1 - tanh².
        (g3,) = incoming
        g2 = torch.ops.aten.tanh_backward(g3 @ w3, h2)
        g1 = torch.ops.aten.tanh_backward(g2 @ w2, h1)
        at_input = g1 @ w1 if ctx.needs_input_grad[0] else None
        return at_input, g1.T @ x, g1.sum(0), g2.T @ h1, g2.sum(0), g3.T @ h2, g3.sum(0)
