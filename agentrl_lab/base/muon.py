"""Muon (Jordan et al., 2024): momentum, with each matrix's update made nearly orthogonal.

`torch.optim.Muon` does the same in bfloat16, which is some thirty times slower than float32 on
CPUs with no support for it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95


class Muon(torch.optim.Adam):
    """Muon for `matrices`, and Adam for every other weight in `params`."""

    def __init__(
        self, params: Iterable[Any], matrices: Iterable[Tensor], matrix_decay: float = 0.0
    ) -> None:
        super().__init__(params, betas=(0.9, 0.95))
        self.matrices, self.matrix_decay = set(matrices), matrix_decay

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight in self.matrices and weight.grad is not None:
                    self._update(weight, weight.grad, group["lr"])
                    weight.grad = None  # so that Adam passes it by
        super().step()

    def _update(self, weight: Tensor, gradient: Tensor, lr: float) -> None:
        if not self.state[weight]:
            # Adam cannot load a state that has no step count.
            self.state[weight] = {"average": torch.zeros_like(weight), "step": torch.zeros(())}
        average = self.state[weight]["average"].lerp_(gradient, 1 - MOMENTUM)
        update = _orthogonalise(gradient.lerp(average, MOMENTUM))
        # This gives the update Adam's typical size, so one learning rate serves both.
        scale = 0.2 * max(weight.shape) ** 0.5
        weight.mul_(1 - lr * self.matrix_decay).sub_(update, alpha=lr * scale)


def layer_matrices(network: torch.nn.Module) -> list[Tensor]:
    """The matrices in a transformer's numbered layers, which leaves out embeddings and heads."""
    return [
        weight
        for name, weight in network.named_parameters()
        if weight.ndim == 2 and any(part.isdigit() for part in name.split("."))
    ]


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1 with five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (-4.7750 * gram + 2.0315 * gram @ gram) @ matrix
    return matrix
