"""Measure a model on held-out cases."""

import copy
import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from agentrl_lab.algos.preferences import win_rate
from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.lm.endpoint import Endpoint
from agentrl_lab.lm.policy import Policy
from agentrl_lab.rollout.metrics import by_task, summarise_sources
from agentrl_lab.rollout.rollouts import Rollouts
from agentrl_lab.rollout.trajectory import Episode, Record, as_records


@dataclass(frozen=True)
class Outcome:
    """`n_cases` is how many cases the figures come from, if some could not be measured."""

    metrics: dict[str, float]
    episodes: Sequence[Record] = ()
    n_cases: int = 0


class Evaluator(ABC):
    """`metric` is the figure that a run is judged by, and `n_eval` the number of cases."""

    metric: str
    n_eval: int

    @abstractmethod
    def evaluate(self) -> Outcome: ...

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Take the weights of a saved model, to evaluate it."""

    def measure(self) -> Outcome:
        """Evaluate, with the same random numbers every time."""
        torch.manual_seed(0)
        outcome = self.evaluate()
        if self.metric not in outcome.metrics:
            raise UserError(
                f"Nothing logs '{self.metric}'. There is: {', '.join(outcome.metrics)}."
            )
        return replace(outcome, n_cases=outcome.n_cases or self.n_eval)


@dataclass
class RolloutEvaluator(Evaluator):
    """Plays held-out tasks. After `remember_opponent`, it also gives a judge's `win_rate`."""

    policy: Policy | Endpoint
    rollouts: Rollouts
    tasks: Sequence[Task]
    temperature: float = 0.0
    samples: int = 1
    metric: str = "reward"

    def __post_init__(self) -> None:
        self.n_eval = sum(task.data_source not in self.rollouts.watched for task in self.tasks)
        self.opponent: Tensor | None = None

    def play(self) -> list[Episode]:
        return self.rollouts.play_held_out(self.policy, self.tasks, self.temperature, self.samples)

    def remember_opponent(self) -> None:
        """The other side of the win rate is the model as it is now."""
        # The same in every run, and not the seed of evaluation, which would make every game a tie.
        torch.manual_seed(1)
        self.opponent = self._judge_scores(self.play())

    def evaluate(self) -> Outcome:
        return self.summarise(self.play())

    def summarise(self, episodes: Sequence[Episode]) -> Outcome:
        watched = self.rollouts.watched
        metrics = summarise_sources(episodes, self.samples, passes=True, watched=watched)
        groups = filter(None, by_task(episodes, self.samples))
        n_cases = sum(group[0].task.data_source not in watched for group in groups)
        if self.opponent is not None:
            scores = self._judge_scores(episodes)
            if not (both := ~(scores.isnan() | self.opponent.isnan())).any():
                raise UserError("The judge scored no held-out case for both models.")
            metrics["win_rate"] = win_rate(scores[both], self.opponent[both])
            n_cases = min(n_cases, int(both.sum())) if self.metric == "win_rate" else n_cases
        chat = self.policy.chat if isinstance(self.policy, Policy) else None
        return Outcome(metrics, as_records(episodes, chat), n_cases)

    def measure_other_way(self) -> Outcome:
        """By sampling if it is greedy, and greedily if it samples."""
        other = copy.copy(self)
        other.temperature = 0.0 if self.temperature else 1.0
        if not self.metric.startswith(tuple(f"{name}/" for name in self.rollouts.watched)):
            other.tasks = [t for t in self.tasks if t.data_source not in self.rollouts.watched]
        # Greedy episodes are all alike, so one will do unless a figure needs several.
        if self.opponent is None and "pass@" not in self.metric:
            other.samples = 1
        return other.measure()

    def load(self, folder: Path) -> None:
        assert isinstance(self.policy, Policy)
        self.policy.load(folder)

    def _judge_scores(self, episodes: Sequence[Episode]) -> Tensor:
        own = (e for e in episodes if e.task.data_source not in self.rollouts.watched)
        return torch.tensor([episode.scores.get("judge", torch.nan) for episode in own])


def spread(metric: str, cases: Sequence[float]) -> dict[str, float]:
    """For a figure whose cases are not stored: what the report needs to test it against chance."""
    return {f"{metric}_std": statistics.stdev(cases)} if len(cases) > 1 else {}
