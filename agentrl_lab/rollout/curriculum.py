"""Train on the tasks that can be learned now.

A task that is always solved, or never, gives a group of equal rewards and so no gradient.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch
from torch import Tensor

from agentrl_lab.data.identity import unfiled_key
from agentrl_lab.data.order import rows_between
from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rollout.success import is_solved
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.utils.log import log
from agentrl_lab.utils.seeds import derive_seed

WINDOW = 1 / 3  # of the tasks, which slides from the easiest to the hardest over a run
RETRY = 0.1  # the chance to play a task whose last group was too easy or too hard


@dataclass
class PassRates:
    """Each task's pass rate, by its key. Those from `least` to `most` are worth training on."""

    rates: dict[str, float] = field(default_factory=dict)
    least: float = 0.01
    most: float = 0.99

    def is_wanted(self, key: str) -> bool:
        return key in self.rates and self.least <= self.rates[key] <= self.most

    def wanted(self, tasks: Sequence[Task]) -> list[Task]:
        keys = [*map(unfiled_key, tasks)]
        kept = [task for task, key in zip(tasks, keys, strict=True) if self.is_wanted(key)]
        said = (
            f"Of {len(tasks)} training tasks, {sum(key in self.rates for key in keys)} were "
            f"measured, and {len(kept)} have a pass rate from {self.least:g} to {self.most:g}."
        )
        if not kept:
            raise UserError(f"{said} Measure with --split train eval.samples=8 eval.temperature=1.")
        log.info(f"{said} Only those are trained on.")
        return kept


@dataclass(eq=False)
class Curriculum:
    """Chooses each step's tasks.

    Attributes:
        difficulty: if given, the run moves from tasks where it is low to those where it is high.
        live: if given, it learns each task's pass rate as the run goes. Up to half of a step
            plays the wanted tasks again, and the rest passes over most of the unwanted ones.
    """

    difficulty: Callable[[Task], float] | None = None
    live: PassRates | None = None
    _ranked: dict[int, list[Task]] = field(default_factory=dict, repr=False)
    _keyed: dict[int, dict[str, Task]] = field(default_factory=dict, repr=False)

    def choose(
        self, tasks: Sequence[Task], start: int, stop: int, seed: int, done: float
    ) -> list[Task]:
        """In place of `rows_between`. `done` is the share of the run that is over."""
        count = stop - start
        pool = self._window(tasks, count, done) if self.difficulty else tasks
        if not (live := self.live):
            return rows_between(pool, start, stop, seed)
        if id(tasks) not in self._keyed:
            self._keyed[id(tasks)] = {unfiled_key(task): task for task in tasks}
        own, rng = self._keyed[id(tasks)], random.Random(derive_seed(seed, start, 1))
        # The rates are in the order of playing, so the task that has waited longest comes first.
        again = [key for key in live.rates if key in own and live.is_wanted(key)][: count // 2]
        drawn = {unfiled_key(t): t for t in rows_between(pool, 4 * start, 4 * stop, seed)}

        def is_passed_over(key: str) -> bool:
            return key in live.rates and not live.is_wanted(key) and rng.random() > RETRY

        keys = list(dict.fromkeys([*again, *sorted(drawn, key=is_passed_over)]))
        return [own[keys[n % len(keys)]] for n in range(count)]

    def record(self, groups: Sequence[Sequence[Episode]]) -> None:
        if live := self.live:
            for group in filter(None, groups):
                live.rates.pop(key := unfiled_key(group[0].task), None)
                live.rates[key] = fmean(is_solved(e.scores, e.reward) for e in group)

    def history(self) -> list[Tensor]:
        """The rates as tensors, for a checkpoint."""
        if not (self.live and (rates := self.live.rates)):
            return []
        keys = torch.tensor([list(bytes.fromhex(key)) for key in rates], dtype=torch.uint8)
        return [keys, torch.tensor(list(rates.values()), dtype=torch.float64)]

    def replay(self, history: list[Tensor]) -> None:
        if self.live:
            keys, rates = (part.tolist() for part in history)
            self.live.rates = {bytes(key).hex(): r for key, r in zip(keys, rates, strict=True)}

    def ranked(self, tasks: Sequence[Task]) -> list[Task]:
        """From easy to hard."""
        assert self.difficulty
        if id(tasks) not in self._ranked:
            mixed = rows_between(tasks, 0, len(tasks), 0)  # so that ties are in no file's order
            self._ranked[id(tasks)] = sorted(mixed, key=self.difficulty)
        return self._ranked[id(tasks)]

    def _window(self, tasks: Sequence[Task], count: int, done: float) -> list[Task]:
        size = min(len(tasks), max(1, count, round(WINDOW * len(tasks))))
        first = round(min(done, 1) * (len(tasks) - size))
        return self.ranked(tasks)[first : first + size]


def by_pass_rate(rates: Mapping[str, float]) -> Callable[[Task], float]:
    return lambda task: -rates[unfiled_key(task)]


def by_column(name: str) -> Callable[[Task], float]:
    def difficulty(task: Task) -> float:
        try:
            if (value := float(task.info[name])) == value:  # which NaN is not
                return value
        except (KeyError, TypeError, ValueError):
            pass
        raise UserError(f"{task.source} has no number in a column '{name}', to say how hard it is.")

    return difficulty
