"""Measuring true quality. A judge scores replies for the record and never reaches a loss."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from agentrl_lab.algos.preferences import win_rate
from agentrl_lab.base.settings import ModelConfig, ReplyEvalSettings
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.single_turn import SingleTurnEnv
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import Policy
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rollout.collector import Collector
from agentrl_lab.rollout.engines.local import LocalEngine
from agentrl_lab.rollout.metrics import require_some, summarise
from agentrl_lab.rollout.scoring import Scorer
from agentrl_lab.rollout.trajectory import Episode


def judge_name(config: ModelConfig, *, one_turn: bool = True) -> str | None:
    """The judge that the config names, or else the one that comes with its held-out data."""
    generated = GENERATED.get((config.data.eval or config.data.train, config.kind))
    return config.eval.judge or (generated.judge if generated and one_turn else None)


def judge_scores(episodes: Sequence[Episode]) -> Tensor:
    """NaN for an episode that was not judged."""
    return torch.tensor([episode.scores.get("judge", torch.nan) for episode in episodes])


def judged_win_rate(episodes: Sequence[Episode], opponent: Tensor) -> tuple[float, int]:
    """Over the cases in which both sides were judged, with their number."""
    scores = judge_scores(episodes)
    if not (both := ~(scores.isnan() | opponent.isnan())).any():
        raise UserError("The judge scored no held-out case for both models.")
    return win_rate(scores[both], opponent[both]), int(both.sum())


def starting_scores(play: Callable[[], Sequence[Episode]]) -> Tensor:
    """The other side of a win rate: the judge's scores for the model before any training."""
    # The same in every run, and not the seed of evaluation, which would make every game a tie.
    torch.manual_seed(1)
    return judge_scores(play())


class JudgedReplies:
    """A policy's replies to held-out prompts, for the trainers that sample nothing otherwise."""

    def __init__(
        self, policy: Policy, tasks: Sequence[Task], judge: str, settings: ReplyEvalSettings
    ) -> None:
        self.tasks, self.sampling = tasks, Sampling(settings.max_new_tokens, settings.temperature)
        self.scorer = Scorer(None, judge)
        self.collector = Collector(
            LocalEngine(policy.model, policy.chat.stop_ids, settings.batch_size),
            policy.chat,
            lambda task: SingleTurnEnv(task, reward=None),
            max_turns=1,
            max_context=policy.context_length,
            at_once=settings.batch_size,
        )

    def play(self) -> tuple[list[Episode], dict[str, float]]:
        episodes = self.collector.collect(self.tasks, self.sampling)
        self.scorer.score(episodes, self.collector.chat)
        require_some(episodes)
        summary = summarise(episodes)
        kept = ("judge", "length", "truncated", "dropped", "unplayed")
        return episodes, {name: summary[name] for name in kept if name in summary}
