"""Sample in this process."""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from agentrl_lab.lm.batch import micro_batches
from agentrl_lab.lm.fast.packing import shared_length
from agentrl_lab.lm.precision import computing, set_precision
from agentrl_lab.lm.sampling import Completion, Request, Sampling, sample
from agentrl_lab.lm.weights import Weights
from agentrl_lab.rollout.engines.protocol import EngineConfig

SLACK = 16  # tokens by which lengths may differ before another batch is worth its overhead
WORTH_A_BATCH = 2000  # tokens, which take about as long to read as a batch takes to decode


@dataclass
class LocalEngine:
    """Samples from this very model, `batch_size` rows at a time."""

    model: Any
    stop_ids: Collection[int]
    batch_size: int = 64

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> list[Completion]:
        completions: dict[int, Completion] = {}
        model, stop_ids = self.model, self.stop_ids
        # Entered once for all, so that mixed precision converts the weights once, not each token.
        with computing(model):
            for batch in self._batches(requests):
                replies = sample(model, [requests[row] for row in batch], sampling, stop_ids)
                completions.update(zip(batch, replies, strict=True))
        return [completions[row] for row in range(len(requests))]

    def _batches(self, requests: Sequence[Request]) -> Iterator[list[int]]:
        rows = list(range(len(requests)))
        alike = [rows]
        # A choice takes a token or two, so the cost is in reading, and padding would double it.
        if all(request.is_a_choice for request in requests):
            alike = micro_batches([request.n_unread + SLACK for request in requests], 2**31)
        elif self.model.device.type == "cpu":  # a GPU reads far faster than it decodes
            alike = by_opening(requests)
        for rows in alike:
            for start in range(0, len(rows), self.batch_size):
                yield rows[start : start + self.batch_size]


def by_opening(requests: Sequence[Request]) -> list[list[int]]:
    """A batch reads an opening once only if all its rows have it, such as one menu of tools.

    So the rows of each long opening are set apart, and all others stay together.
    """
    openings: list[list[int]] = []
    for row in sorted(range(len(requests)), key=lambda row: list(requests[row].tokens)):
        own, last = requests[row].tokens, requests[openings[-1][-1]].tokens if openings else []
        if shared_length(own, last) > 0.8 * max(len(own), len(last)):
            openings[-1].append(row)
        else:
            openings.append([row])

    def saved(rows: list[int]) -> int:
        distinct = {tuple(requests[row].tokens) for row in rows}
        return (len(distinct) - 1) * min(requests[row].n_unread for row in rows)

    apart = [sorted(rows) for rows in openings if saved(rows) > WORTH_A_BATCH]
    rest = sorted(set(range(len(requests))).difference(*apart))
    return [*apart, rest]


class LocalReplica(LocalEngine):
    """Samples from a copy, which may be older or less precise than the trainer's model."""

    replaced = 0

    def __init__(self, config: EngineConfig, device: torch.device) -> None:
        from transformers import AutoModelForCausalLM

        # Its first weights are random, and drawing them must not change the run's luck.
        with torch.random.fork_rng(devices=[]):
            model = AutoModelForCausalLM.from_config(
                copy.deepcopy(config.model), dtype=config.precision
            )
        set_precision(model, config.precision)
        super().__init__(model.to(device).eval(), config.stop_ids, config.batch_size)

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        for name, weight in self.model.named_parameters():
            weight.copy_(weights[name])

    def close(self) -> None:
        """Nothing runs outside this process."""
