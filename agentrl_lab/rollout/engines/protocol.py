"""What the collector and the trainer ask of an engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.precision import Precision, precision_of
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.lm.weights import Weights


class Engine(Protocol):
    def generate(self, requests: Sequence[Request], sampling: Sampling) -> list[Completion]:
        """One completion for each request, in order."""
        ...


class Replica(Engine, Protocol):
    """An engine with weights of its own, which fall behind the trainer's until the next `load`.

    Attributes:
        replaced: how many of its workers have died and been started again.
    """

    replaced: int

    def load(self, weights: Weights) -> None:
        """Take these weights. The first call starts the engine."""
        ...

    def close(self) -> None:
        """Stop whatever was started."""
        ...


@dataclass(frozen=True)
class EngineConfig:
    """All that a replica needs but the weights, so that it reads no file and no hub.

    Attributes:
        model: its transformers config.
        batch_size: the most replies to sample at once.
    """

    model: Any
    stop_ids: frozenset[int]
    precision: Precision
    batch_size: int

    @classmethod
    def of(
        cls, policy: Policy, batch_size: int = 64, precision: Precision | None = None
    ) -> "EngineConfig":
        precision = precision or precision_of(policy.model)
        return cls(policy.model.config, frozenset(policy.chat.stop_ids), precision, batch_size)
