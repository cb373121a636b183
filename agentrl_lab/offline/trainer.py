"""What SFT, reward modelling and DPO share: a loop over rows that were written beforehand."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.base.splits import Data, Split, rows_for_step
from agentrl_lab.base.trainer import Outcome, Trainer
from agentrl_lab.base.tuning import Tuning, apply_gradients, new_optimizer
from agentrl_lab.errors import UserError
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.fast.packing import micro_batches_for
from agentrl_lab.lm.loading import Pretrained
from agentrl_lab.offline.settings import OfflineConfig


@dataclass(frozen=True)
class Example:
    """A row as tokens: one sequence, or a chosen and a rejected one. `actions` marks replies."""

    row: Any
    ids: Sequence[list[int]]
    actions: Sequence[list[bool]] = ()

    @property
    def length(self) -> int:
        return max(map(len, self.ids))


class OfflineTrainer(Trainer):
    """A subclass says how a row becomes tokens, and what the loss of a micro-batch is."""

    needs_reference = False

    def __init__(self, config: OfflineConfig, say: Callable[[str], None], data: Data) -> None:
        self.config = config
        say(f"Loading {config.model}...")
        self.loaded = self.load_model()
        training, held_out = self.load_rows(data[""], say)
        self.tuning = Tuning(self.loaded, config, keep_reference=self.needs_reference)
        self.network = self.loaded.model
        self.optimizer = new_optimizer(config.optim.name, (self.network, config.optim.lr))
        say(f"Tokenising {len(training) + len(held_out)} rows...")
        self.examples = self._encode_all(training, "training", say) if training else []
        self.held_out = self._encode_all(held_out, "held-out", say)
        self.n_eval = len(self.held_out)

    def load_rows(self, split: Split, say: Callable[[str], None]) -> tuple[list[Any], list[Any]]:
        return split.train, split.held_out

    @abstractmethod
    def load_model(self) -> Pretrained: ...

    @abstractmethod
    def encode(self, row: Any) -> Example: ...

    @abstractmethod
    def shares(self, batch: Batch, whole: Sequence[Example]) -> dict[str, Tensor]:
        """This micro-batch's share of the mean `loss` over `whole`, and of any other figures."""

    def step(self, step: int) -> Outcome:
        config = self.config
        figures = self.measure(rows_for_step(self.examples, config.batch_size, step, config.seed))
        norm = apply_gradients(self.optimizer, config.optim.max_grad_norm)
        return Outcome(figures | {"grad_norm": norm})

    def measure(self, examples: Sequence[Example]) -> dict[str, float]:
        """The mean of each figure. Unless gradients are off, the loss's is accumulated too."""
        totals: dict[str, float] = {}
        for _, batch in self.batches(examples):
            shares = self.shares(batch, examples)
            if torch.is_grad_enabled():
                shares["loss"].backward()
            totals = {name: totals.get(name, 0.0) + share.item() for name, share in shares.items()}
        return totals

    def batches(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], Batch]]:
        """Micro-batches, with their examples' numbers. A pair's rows are next to each other."""
        sizes = [example.length * len(example.ids) for example in examples]
        for part in micro_batches_for(self.network, sizes, self.config.optim.micro_batch_tokens):
            ids = [row for number in part for row in examples[number].ids]
            actions = [row for number in part for row in examples[number].actions]
            yield part, Batch.of(ids, self.network.device, actions)

    def save(self, folder: Path) -> None:
        self.tuning.save(folder)

    def load(self, folder: Path) -> None:
        self.tuning.load(folder)

    def _encode_all(self, rows: list[Any], side: str, say: Callable[[str], None]) -> list[Example]:
        """Cutting a row short would teach the model to stop mid-reply, so it is left out."""
        limit = min(self.config.max_length, self.loaded.context_length)
        examples = []
        for row in rows:
            try:
                examples.append(self.encode(row))
            except UserError as error:
                raise UserError(f"{row.source}: {error}") from error
        too_long = [example for example in examples if example.length > limit]
        cause = f"longer than {limit} tokens (max_length, or the model's own limit)"
        if len(too_long) == len(examples):
            raise UserError(f"Every {side} row is {cause}.")
        if too_long:
            say(f"Left out {len(too_long)} {side} rows {cause}. First: {too_long[0].row.source}.")
        return [example for example in examples if example.length <= limit]
