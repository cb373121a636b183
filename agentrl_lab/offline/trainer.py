"""What SFT, reward modelling and DPO share: a loop over rows that were written beforehand."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.base.evaluator import Evaluator, Outcome, RolloutEvaluator
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.data.order import rows_for_step
from agentrl_lab.errors import UserError, require_choices, require_positive
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.fast.packing import micro_batches_for
from agentrl_lab.utils.log import log
from agentrl_lab.utils.progress import showing_progress


@dataclass(frozen=True)
class Example:
    """A row as tokens: one sequence, or a chosen and a rejected one. `actions` marks replies."""

    row: Any
    ids: Sequence[list[int]]
    actions: Sequence[list[bool]] = ()

    @property
    def length(self) -> int:
        return max(map(len, self.ids))


@dataclass(eq=False)
class OfflineTrainer(Trainer, Evaluator):
    """A subclass says how a row becomes tokens, and what the loss of a micro-batch is.

    Attributes:
        model: a policy, or a reward model.
        rows: as `read_rows` gives them. `eval_rows` are held out.
        replies: samples replies to the held-out prompts, for a judge to score.
    """

    model: Any
    rows: Sequence[Any]
    _: KW_ONLY
    optimizer: torch.optim.Optimizer
    eval_rows: Sequence[Any] = ()
    batch_size: int = 16
    max_length: int = 1024
    max_grad_norm: float = 1.0
    micro_batch_tokens: int = 1024
    seed: int = 0
    replies: RolloutEvaluator | None = None

    def __post_init__(self) -> None:
        require_choices(self)
        require_positive(self, "batch_size", "max_grad_norm", "micro_batch_tokens")
        super().__init__(self.model.model, self.optimizer, self.model.model)
        log.info(f"Tokenising {len(self.rows) + len(self.eval_rows)} rows...")
        self.examples = self._encode_all(self.rows, "training")
        self.held_out = self._encode_all(self.eval_rows, "held-out")
        self.n_eval = len(self.held_out)

    @abstractmethod
    def encode(self, row: Any) -> Example: ...

    @abstractmethod
    def shares(self, batch: Batch, whole: Sequence[Example]) -> dict[str, Tensor]:
        """This micro-batch's share of the mean `loss` over `whole`, and of any other figures."""

    def step(self) -> dict[str, float]:
        self.network.zero_grad()
        examples = rows_for_step(self.examples, self.batch_size, self.steps_done + 1, self.seed)
        metrics = self.means(examples)
        metrics["grad_norm"] = self.apply_gradients(self.max_grad_norm, self.network)
        self.steps_done += 1
        return metrics

    def means(self, examples: Sequence[Example]) -> dict[str, float]:
        """The mean of each figure. Unless gradients are off, the loss's is accumulated too."""
        totals: dict[str, float] = {}
        for _, batch in showing_progress("micro-batch", self.batches(examples)):
            shares = self.shares(batch, examples)
            if torch.is_grad_enabled():
                self.backward(shares["loss"])
            totals = {name: totals.get(name, 0.0) + share.item() for name, share in shares.items()}
        return totals

    def batches(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], Batch]]:
        """Micro-batches, with their examples' numbers. A pair's rows are next to each other."""
        rows = [example.ids for example in examples]
        for part in micro_batches_for(self.network, rows, self.micro_batch_tokens):
            ids = [row for number in part for row in examples[number].ids]
            actions = [row for number in part for row in examples[number].actions]
            yield part, Batch.of(ids, self.network.device, actions)

    def save(self, folder: Path) -> None:
        self.model.save(folder)

    def load(self, folder: Path) -> None:
        self.model.load(folder)

    def _encode_all(self, rows: Sequence[Any], side: str) -> list[Example]:
        """Cutting a row short would teach the model to stop mid-reply, so it is left out."""
        limit = min(self.max_length, self.model.context_length)
        examples = []
        for row in rows:
            try:
                examples.append(row if isinstance(row, Example) else self.encode(row))
            except UserError as error:
                raise UserError(f"{row.source}: {error}") from error
        too_long = [example for example in examples if example.length > limit]
        cause = f"longer than {limit} tokens (max_length, or the model's own limit)"
        if too_long and len(too_long) == len(examples):
            raise UserError(f"Every {side} row is {cause}.")
        if too_long:
            first = too_long[0].row.source
            log.info(f"Left out {len(too_long)} {side} rows {cause}. First: {first}.")
        return [example for example in examples if example.length <= limit]


def reply_figures(outcome: Outcome) -> dict[str, float]:
    """Those that mean something where nothing is paid."""
    kept = ("win_rate", "judge", "length", "truncated", "dropped", "unplayed")
    return {name: outcome.metrics[name] for name in kept if name in outcome.metrics}
