"""Play episodes of some tasks, and score them. Training and evaluation both start here."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

import torch

from agentrl_lab.data import Task, read_rows
from agentrl_lab.data.order import rows_between, share_out
from agentrl_lab.envs import Env, MakeEnv, SingleTurnEnv
from agentrl_lab.errors import UserError, require_positive
from agentrl_lab.lm.endpoint import Endpoint
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rewards.adapters import as_reward
from agentrl_lab.rewards.scorer import Scorer, ScoringSettings
from agentrl_lab.rollout.collector import Collector
from agentrl_lab.rollout.curriculum import Curriculum
from agentrl_lab.rollout.engines.local import LocalEngine
from agentrl_lab.rollout.engines.protocol import Engine
from agentrl_lab.rollout.league import OpponentPool
from agentrl_lab.rollout.matches import Match
from agentrl_lab.rollout.metrics import by_task, require_some, summarise_sources
from agentrl_lab.rollout.pipeline import Pipeline
from agentrl_lab.rollout.remote import RemoteCollector
from agentrl_lab.rollout.selection import Groups, Selection
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.utils.log import log, warning_if_slow
from agentrl_lab.utils.seeds import derive_seed

MOST_EMPTY_STEPS = 10  # in a row. More suggest that something is down, such as an endpoint.


@dataclass(frozen=True)
class Source:
    """Tasks with an environment and a reward of their own. `weight` is their share of a step.

    With a weight of 0 they are watched: measured apart, and never trained on.
    """

    tasks: Sequence[Task]
    make_env: MakeEnv
    scorer: Scorer
    weight: float = 1.0
    at_once: int | None = None  # the most episodes that its environment can have open


@dataclass(frozen=True)
class Sampled:
    """One step's episodes: all that were played, and the groups to learn from."""

    episodes: list[Episode]
    groups: Groups
    metrics: dict[str, float]


@dataclass(eq=False)
class Rollouts:
    """Attributes:
    tasks: `Task`s, or anything that `read_rows` takes. Or several `Source`s, by name.
    make_env: makes the environment of one episode. By default the model replies once.
    rewards: functions or reward models. Their weighted sum is added to what the environment pays.
    judge: one more, which is logged and never paid.
    selection: chooses the episodes to learn from, if not all.
    curriculum: chooses each step's tasks, if not in shuffled order.
    league: seats opponents, in a game with several sides.
    steps: how many the run will take, for a reward with a schedule.
    pipeline: samples the training episodes elsewhere, or ahead of the update.

    The others are the settings of the config's `rollout` section.
    """

    tasks: Any
    make_env: MakeEnv | None = None
    rewards: Sequence[Any] = ()
    _: KW_ONLY
    reward_weights: Sequence[float] | None = None
    judge: Any = None
    scoring: ScoringSettings | None = None
    tasks_per_step: int = 8
    group_size: int = 8
    max_new_tokens: int = 256
    max_turns: int = 16
    max_context: int = 4096
    temperature: float = 1.0
    top_p: float = 1.0
    batch_size: int = 64
    constrain: bool = True
    seed: int = 0
    steps: int = 1
    selection: Selection | None = None
    curriculum: Curriculum | None = None
    league: OpponentPool | None = None
    pipeline: Pipeline | None = None
    sources: Mapping[str, Source] = field(init=False, repr=False)
    steps_done: int = field(init=False, default=0)
    _warned: set[str] = field(init=False, default_factory=set)
    _empty_steps: int = field(init=False, default=0)

    @property
    def watched(self) -> list[str]:
        return [name for name, source in self.sources.items() if not source.weight]

    def play(
        self,
        policy: Policy | Endpoint,
        tasks: Sequence[Task],
        sampling: Sampling,
        engine: Engine | None = None,
        matches: Sequence[Match] = (),
    ) -> list[Episode]:
        """One scored episode for each task. An environment with its own reward pays as it plays."""
        episodes = (collector := self.collector(policy, engine)).collect(tasks, sampling, matches)
        for source in self.sources.values():
            own = [e for e in episodes if e.is_usable and self.source_of(e.task) is source]
            facts = collector.chat, source.scorer, self.steps_done, self.steps
            attempts = [episode.attempt(*facts) for episode in own if source.scorer.parts]
            with warning_if_slow("a reward has not returned. If it can hang, set scoring.timeout."):
                for episode, scored in zip(own, source.scorer.score(attempts), strict=False):
                    episode.pay(scored)
        self._warn_of_failures(episodes)
        return episodes

    def for_step(self, policy: Policy, step: int) -> Sampled:
        """A group of episodes for each of this training step's tasks."""

        def sample(*arguments: Any) -> Sampled:
            return self._sample(policy, *arguments)

        self.steps_done = step - 1
        sampled = (
            self.pipeline.get(step, policy, sample) if self.pipeline else sample(step, step - 1)
        )
        self.steps_done = step
        self._empty_steps = (
            0 if any(e.is_usable for e in sampled.episodes) else self._empty_steps + 1
        )
        if self._empty_steps >= MOST_EMPTY_STEPS:
            require_some(sampled.episodes)
        if self.pipeline and self.pipeline.replica.replaced:
            sampled.metrics["replaced_workers"] = self.pipeline.replica.replaced
        return sampled

    def evaluate(
        self, policy: Policy, tasks: Any, *, temperature: float = 0.0, samples: int = 1
    ) -> dict[str, float]:
        """The mean reward and scores on these tasks, with pass@k if each gets several samples."""
        episodes = self.play_held_out(policy, as_tasks(tasks), temperature, samples)
        return summarise_sources(episodes, samples, passes=True, watched=self.watched)

    def play_held_out(
        self,
        policy: Policy | Endpoint,
        tasks: Sequence[Task],
        temperature: float = 0.0,
        samples: int = 1,
    ) -> list[Episode]:
        if self.pipeline:
            self.pipeline.drain()
        matches = self.league.held_out_matches(len(tasks), samples) if self.league else ()
        repeated = [task for task in tasks for _ in range(samples)]
        sampling = Sampling(self.max_new_tokens, temperature)
        # Source by source, since a prompt that a whole batch shares is read and held only once.
        parts = [list(own) for _, own in groupby(repeated, key=lambda task: task.data_source)]
        parts = [repeated] if matches else parts
        episodes = [e for own in parts for e in self.play(policy, own, sampling, None, matches)]
        require_some(episodes)
        return episodes

    def tasks_for_step(self, step: int, later_round: int = 0) -> list[Task]:
        """Later rounds have orders of their own, so that no step's usual rows are used up."""
        trained = {name: source for name, source in self.sources.items() if source.weight}
        if not (trained and all(source.tasks for source in trained.values())):
            raise UserError("There are no tasks to train on.")
        seed = derive_seed(self.seed, later_round, 0, 0) if later_round else self.seed
        weights = [source.weight for source in trained.values()]
        starts, stops = (share_out(n * self.tasks_per_step, weights) for n in (step - 1, step))
        choose: Any = rows_between
        if self.curriculum:
            choose = partial(self.curriculum.choose, done=(step - 1) / max(1, self.steps - 1))
        return [
            replace(task, data_source=name) if name else task
            for (name, source), start, stop in zip(trained.items(), starts, stops, strict=True)
            for task in choose(source.tasks, start, stop, seed)
        ]

    def collector(self, policy: Policy | Endpoint, engine: Engine | None = None) -> Collector:
        at_once = min(
            self.batch_size, *(s.at_once or self.batch_size for s in self.sources.values())
        )
        if isinstance(policy, Endpoint):
            no_chat: Any = None
            bounds = self.max_turns, self.max_context, at_once
            return RemoteCollector(None, no_chat, self.env_for, *bounds, endpoint=policy)
        if self.max_new_tokens >= (context := min(self.max_context, policy.context_length)):
            raise UserError(
                f"max_new_tokens={self.max_new_tokens} leaves no room for a prompt in a context "
                f"of {context} tokens."
            )
        engine = engine or LocalEngine(policy.model, policy.chat.stop_ids, self.batch_size)
        limits = self.max_turns, context, at_once, self.constrain
        find = self.league.find if self.league else None
        return Collector(engine, policy.chat, self.env_for, *limits, find)

    def env_for(self, task: Task) -> Env:
        return self.source_of(task).make_env(task)

    def source_of(self, task: Task) -> Source:
        return self.sources.get(task.data_source) or next(iter(self.sources.values()))

    def close(self) -> None:
        if self.pipeline:
            self.pipeline.close()

    def _warn_of_failures(self, episodes: Sequence[Episode]) -> None:
        """Once for each kind. If all were dropped, there is an error to say so."""
        kinds = {
            "were dropped": [e for e in episodes if e.end == "dropped"],
            "broke the agent, and count as failures": [
                e for e in episodes if e.scores.get("agent_errors")
            ],
        }
        for kind, failed in kinds.items():
            if failed and kind not in self._warned and any(e.is_usable for e in episodes):
                self._warned.add(kind)
                cause = str(failed[0].log[-1].get("text")) if failed[0].log else ""
                log.warning(f"{len(failed)} of {len(episodes)} episodes {kind}. {cause:.400}")

    def _sample(
        self,
        policy: Policy,
        step: int,
        version: int,
        engine: Engine | None = None,
        generator: torch.Generator | None = None,
    ) -> Sampled:
        """`version` is how many steps the weights that sample have taken."""
        sampling = Sampling(self.max_new_tokens, self.temperature, self.top_p, generator=generator)
        rounds: list[list[Episode]] = []

        def play(tasks: list[Task]) -> Groups:
            repeated = [task for task in tasks for _ in range(self.group_size)]
            shape = self.tasks_per_step, self.group_size
            matches = self.league.draw(step, *shape, self.seed) if self.league else ()
            rounds.append(self.play(policy, repeated, sampling, engine, matches))
            if self.league:
                self.league.record(rounds[-1])
            if self.selection and any(episode.seat_rewards for episode in rounds[-1]):
                raise UserError(
                    "Choosing episodes needs one reward for each, and this environment pays single "
                    "seats. Use selection.method=all."
                )
            groups = by_task(rounds[-1], self.group_size)
            if self.curriculum:
                self.curriculum.record(groups)
            return groups

        def new_tasks() -> list[Task]:
            return self.tasks_for_step(step, len(rounds))

        groups = self.selection(new_tasks, play) if self.selection else play(new_tasks())
        episodes, kept = [e for each in rounds for e in each], {id(e) for g in groups for e in g}
        for episode in episodes:
            episode.set_aside = id(episode) not in kept
            for trajectory in episode.trajectories:
                trajectory.version = version

        # Only the first round is a fair sample of the policy.
        metrics = summarise_sources(rounds[0], self.group_size)
        metrics["sampled_tokens"] = sum(episode.n_actions for episode in episodes)
        if seats := [seat for episode in rounds[0] for seat in episode.trajectories]:
            written = sum(seat.n_actions for seat in seats)
            metrics["surprise"] = -sum(sum(seat.log_probs) for seat in seats) / written
        if self.selection:
            metrics |= {"rounds": len(rounds), "groups": len(groups)}
        if self.pipeline and self.pipeline.staleness:
            metrics["staleness"] = step - 1 - version
        return Sampled(episodes, groups, metrics)

    def __post_init__(self) -> None:
        require_positive(self, "tasks_per_step", "group_size", "max_new_tokens", "max_turns")
        require_positive(self, "temperature", "top_p", "batch_size")
        is_stale = self.pipeline and self.pipeline.staleness
        if self.league and (self.selection or self.curriculum or is_stale):
            raise UserError(
                "A league cannot be combined with a selection, curriculum or staleness."
            )
        if isinstance(self.tasks, Mapping):
            if not all(isinstance(source, Source) for source in self.tasks.values()):
                raise UserError(
                    'Give the tasks as rows. Of a DatasetDict, choose one, as in ["train"].'
                )
            self.sources = self.tasks
            return
        rewards = self.rewards if isinstance(self.rewards, list | tuple) else [self.rewards]
        weights = self.reward_weights or [1.0] * len(rewards)
        if len(weights) != len(rewards):
            raise UserError(f"There are {len(rewards)} rewards and {len(weights)} reward_weights.")
        if not (self.make_env or rewards or self.judge):
            raise UserError("Nothing would be paid. Give `rewards`, or an environment that pays.")
        parts = [as_reward(r, weight=weight) for r, weight in zip(rewards, weights, strict=True)]
        judge = self.judge and as_reward(self.judge)
        scorer = Scorer(parts, judge, self.scoring, env_pays=bool(self.make_env))
        if not self.make_env:
            self.make_env, self.max_turns = lambda task: SingleTurnEnv(task, reward=None), 1
        self.sources = {"": Source(as_tasks(self.tasks), self.make_env, scorer)}


def as_tasks(given: Any) -> Sequence[Task]:
    is_read = isinstance(given, list | tuple) and all(isinstance(each, Task) for each in given)
    return given if is_read else read_rows(given, "prompts")
