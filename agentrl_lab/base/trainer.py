"""What every training loop offers, so that one driver can run, checkpoint and report it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from agentrl_lab.errors import UserError
from agentrl_lab.lm.precision import PRECISION
from agentrl_lab.rollout.trajectory import Episode

MEND = "Lower the learning rate, or check the rewards and the loss."


class Trainer(ABC):
    """A training loop, one step at a time.

    Attributes:
        network: everything that learns. With `optimizer`, it is all that a checkpoint holds.
        episodes: those that the last step played.
    """

    def __init__(self, network: Any, optimizer: torch.optim.Optimizer, *models: nn.Module) -> None:
        self.network, self.optimizer, self.steps_done = network, optimizer, 0
        self.episodes: Sequence[Episode] = ()
        # In float16 a small gradient would round to 0, so the loss is multiplied, and the gradient
        # divided. A step that overflows is skipped, and lowers the factor.
        is_half = any(getattr(m, PRECISION, "") == "float16" for n in models for m in n.modules())
        device = optimizer.param_groups[0]["params"][0].device.type
        self._scaler = torch.amp.GradScaler(device, 2.0**10, growth_interval=100, enabled=is_half)
        if not all(map(self._optimised, models)):
            raise UserError(
                "The optimiser must have weights of each model that learns. Make it after add_lora "
                "and freeze, from policy.parameters() and those of any critic."
            )

    @abstractmethod
    def step(self) -> dict[str, float]:
        """Take the next step, and return its metrics."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the trained model."""

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def apply_gradients(self, max_norm: float, *models: nn.Module) -> float:
        """Clip each model's gradient, step and clear. Returns the first one's length."""
        self._scaler.unscale_(self.optimizer)
        norms = [nn.utils.clip_grad_norm_(self._optimised(model), max_norm) for model in models]
        if self._scaler.get_scale() <= 1:
            self.require_finite(sum(norms, torch.zeros(())))
        self._scaler.step(self.optimizer)
        self._scaler.update()
        self.network.zero_grad()
        if norms[0].is_mps:  # it keeps a graph for each shape, and every batch has new ones
            torch.mps.empty_cache()
        return norms[0].nan_to_num(0, 0).item()

    def require_finite(self, norm: Tensor) -> None:
        if not norm.isfinite():
            raise UserError(
                f"The gradient at step {self.steps_done + 1} is not finite, so training stopped "
                f"before applying it. {MEND}"
            )

    def history(self, step: int) -> list[Tensor]:
        """What a checkpoint needs besides the weights, for `replay` to get back to this step."""
        return []

    def replay(self, history: list[Tensor]) -> None:  # noqa: B027
        """Most trainers keep nothing between steps."""

    def close(self) -> None:  # noqa: B027
        """Stop any threads and processes."""

    def _optimised(self, model: nn.Module) -> list[nn.Parameter]:
        given = {weight for group in self.optimizer.param_groups for weight in group["params"]}
        return [weight for weight in model.parameters() if weight.requires_grad and weight in given]
