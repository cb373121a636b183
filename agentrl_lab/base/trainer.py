"""What a training loop must offer for the driver to run, checkpoint and report it."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from agentrl_lab.errors import UserError


@dataclass(frozen=True)
class Outcome:
    """Of a training step or an evaluation.

    Attributes:
        episodes: those to store.
        n_cases: how many held-out cases the figures come from, if some could not be measured.
    """

    metrics: dict[str, float]
    episodes: list[dict[str, Any]] = field(default_factory=list)
    n_cases: int | None = None


class Trainer(ABC):
    """A training loop, one step at a time.

    Attributes:
        metric: the figure from `evaluate` that the run is judged by.
        n_eval: how many held-out cases there are.
        network: everything that learns. With `optimizer`, it is all that a checkpoint holds.
    """

    metric: str
    n_eval: int
    network: Any
    optimizer: torch.optim.Optimizer

    @abstractmethod
    def step(self, step: int) -> Outcome:
        """Take the step with this number, counting from 1."""

    @abstractmethod
    def evaluate(self) -> Outcome:
        """Measure on held-out cases."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write the trained model."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Take the model that `save` wrote, to evaluate it."""

    def history(self, step: int) -> list[torch.Tensor]:
        """What a checkpoint needs besides the weights, for `replay` to get back to this step."""
        return []

    def replay(self, history: list[torch.Tensor]) -> None:  # noqa: B027
        """Most trainers keep nothing between steps."""

    def close(self) -> None:  # noqa: B027
        """Stop any threads and processes."""


def measure(trainer: Trainer) -> Outcome:
    """Evaluate, with the same random numbers every time."""
    torch.manual_seed(0)
    outcome = trainer.evaluate()
    if trainer.metric not in outcome.metrics:
        raise UserError(f"Nothing logs '{trainer.metric}'. There is: {', '.join(outcome.metrics)}.")
    return replace(outcome, n_cases=outcome.n_cases or trainer.n_eval)


def spread(metric: str, cases: Sequence[float]) -> dict[str, float]:
    """For a figure whose cases are not stored: what the report needs to test it against chance."""
    return {f"{metric}_std": statistics.stdev(cases)} if len(cases) > 1 else {}


def derive_seed(*parts: int) -> int:
    """A seed for one use, such as (run seed, step), that is unrelated to those of other uses."""
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0])
