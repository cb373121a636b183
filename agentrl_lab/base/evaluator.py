"""Measure a model on held-out cases."""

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

    policy: Policy
    rollouts: Rollouts
    tasks: Sequence[Task]
    temperature: float = 0.0
    samples: int = 1
    metric: str = "reward"

    def __post_init__(self) -> None:
        self.n_eval = len(self.tasks)
        self.opponent: Tensor | None = None

    def play(self) -> list[Episode]:
        return self.rollouts.play_held_out(self.policy, self.tasks, self.temperature, self.samples)

    def remember_opponent(self) -> None:
        """The other side of the win rate is the model as it is now."""
        # The same in every run, and not the seed of evaluation, which would make every game a tie.
        torch.manual_seed(1)
        self.opponent = _judge_scores(self.play())

    def evaluate(self) -> Outcome:
        return self.summarise(self.play())

    def summarise(self, episodes: Sequence[Episode]) -> Outcome:
        metrics = summarise_sources(episodes, self.samples, passes=True)
        n_cases = sum(map(bool, by_task(episodes, self.samples)))
        if self.opponent is not None:
            scores = _judge_scores(episodes)
            if not (both := ~(scores.isnan() | self.opponent.isnan())).any():
                raise UserError("The judge scored no held-out case for both models.")
            metrics["win_rate"] = win_rate(scores[both], self.opponent[both])
            n_cases = min(n_cases, int(both.sum())) if self.metric == "win_rate" else n_cases
        return Outcome(metrics, as_records(episodes, self.policy.chat), n_cases)

    def load(self, folder: Path) -> None:
        self.policy.load(folder)


def spread(metric: str, cases: Sequence[float]) -> dict[str, float]:
    """For a figure whose cases are not stored: what the report needs to test it against chance."""
    return {f"{metric}_std": statistics.stdev(cases)} if len(cases) > 1 else {}


def _judge_scores(episodes: Sequence[Episode]) -> Tensor:
    return torch.tensor([episode.scores.get("judge", torch.nan) for episode in episodes])
