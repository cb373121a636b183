"""Get each step's episodes: from which engine, with which weights, and which of them to keep."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import MakeEnv
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import Policy
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.lm.weights import snapshot
from agentrl_lab.rewards.shaping import overlong_penalty
from agentrl_lab.rollout.collector import Collector
from agentrl_lab.rollout.pipeline import Pipeline
from agentrl_lab.rollout.referee import Referee
from agentrl_lab.rollout.selection import choose_balanced, fill_batch, play_until_balanced
from agentrl_lab.rollout.trajectory import Episode, summarise
from agentrl_lab.train import setup
from agentrl_lab.train.config import RLConfig
from agentrl_lab.train.splits import rows_for_step
from agentrl_lab.train.trainer import derive_seed

Groups = list[list[Episode]]


@dataclass(frozen=True)
class Harvest:
    """One step's episodes.

    Attributes:
        rounds: all that were played. Only the first round is a fair sample of the policy.
        groups: those to learn from.
        version: how many steps the policy that played them had taken.
    """

    rounds: list[list[Episode]]
    groups: Groups
    version: int

    @property
    def episodes(self) -> list[Episode]:
        return [episode for each in self.rounds for episode in each]


class Rollouts:
    def __init__(
        self, config: RLConfig, policy: Policy, make_env: MakeEnv, referee: Referee
    ) -> None:
        self.config, self.policy, self.referee = config, policy, referee
        self.collector = setup.new_collector(config, policy, make_env)
        self.replica = setup.new_replica(config, policy, self.collector.max_context)
        self.pipeline: Pipeline[Harvest] = Pipeline(config.rollout.staleness, config.steps)
        self._loaded: int | None = None

    def play(self, tasks: Sequence[Task], sampling: Sampling) -> list[Episode]:
        """Play here and now, with the very weights that are being trained."""
        self.pipeline.drain()
        return self._play(self.collector, tasks, sampling)

    def for_step(self, tasks: Sequence[Task], step: int) -> tuple[Harvest, dict[str, float]]:
        """A training step's episodes, and their figures."""
        harvest = self.pipeline.get(step, self._with_these_weights(tasks, version=step - 1))
        figures = summarise(harvest.rounds[0])
        figures["sampled_tokens"] = sum(episode.n_actions for episode in harvest.episodes)
        seats = [seat for episode in harvest.rounds[0] for seat in episode.seats.values()]
        written = max(1, sum(seat.n_actions for seat in seats))
        figures["surprise"] = -sum(sum(seat.log_probs) for seat in seats) / written
        if self.config.selection.method != "all":
            figures |= {"rounds": len(harvest.rounds), "groups": len(harvest.groups)}
        if self.config.rollout.staleness:
            figures["staleness"] = step - 1 - harvest.version
        if replaced := getattr(self.replica, "replaced", 0):
            figures["replaced_workers"] = replaced
        return harvest, figures

    def close(self) -> None:
        self.pipeline.close()
        if self.replica:
            self.replica.close()

    def _with_these_weights(self, tasks: Sequence[Task], version: int) -> Callable[[int], Harvest]:
        config, rollout, replica = self.config, self.config.rollout, self.replica
        sampling = Sampling(rollout.max_new_tokens, rollout.temperature, rollout.top_p)
        if not replica:
            return lambda step: self._harvest(self.collector, sampling, tasks, step, version)
        weights = snapshot(self.policy.model)

        def load() -> None:
            if self._loaded != version:
                replica.load(weights)
                self._loaded = version

        def play(step: int) -> Harvest:
            load()
            # Random numbers of its own, since the trainer may be drawing some meanwhile.
            luck = torch.Generator().manual_seed(derive_seed(config.seed, step))
            collector = replace(self.collector, engine=replica)
            return self._harvest(collector, replace(sampling, generator=luck), tasks, step, version)

        if self._loaded is None:
            load()  # Ray wants to be started on the main thread
        return play

    def _harvest(
        self,
        collector: Collector,
        sampling: Sampling,
        tasks: Sequence[Task],
        step: int,
        version: int,
    ) -> Harvest:
        rollout, selection, seed = self.config.rollout, self.config.selection, self.config.seed
        rounds: list[list[Episode]] = []

        def new_tasks() -> list[Task]:
            # Further rounds have orders of their own, so that no step's usual rows are used up.
            order = derive_seed(seed, len(rounds), 0, 0) if rounds else seed
            return rows_for_step(tasks, rollout.prompts, step, order)

        def play(some: list[Task]) -> Groups:
            repeated = [task for task in some for _ in range(rollout.samples)]
            rounds.append(self._play(collector, repeated, sampling))
            return usable_groups(rounds[-1], rollout.samples)

        if selection.method == "filter":
            groups = fill_batch(lambda: play(new_tasks()), rollout.prompts, selection.max_rounds)
        elif selection.method == "balanced":
            keep, success = selection.keep, selection.success_above
            pools = play_until_balanced(new_tasks(), play, keep, selection.max_rounds, success)
            groups = [choose_balanced(pool, keep, success) for pool in pools]
        else:
            groups = play(new_tasks())
        harvest = Harvest(rounds, groups, version)
        _label(harvest)
        return harvest

    def _play(
        self, collector: Collector, tasks: Sequence[Task], sampling: Sampling
    ) -> list[Episode]:
        episodes = collector.collect(tasks, sampling)
        self.referee.pay(episodes, self.policy.chat)
        overlong, limit = self.config.overlong, self.config.chosen_overlong_limit
        for episode in (episode for episode in episodes if overlong.buffer and episode.rewards):
            penalty = overlong.factor * overlong_penalty(episode.n_actions, limit, overlong.buffer)
            episode.rewards[-1] += penalty
            episode.scores["reward/overlong"] = penalty
        return episodes


def usable_groups(episodes: Sequence[Episode], size: int) -> Groups:
    """Each task's episodes, less those that were dropped or that gave the model no turn."""
    groups = (episodes[start : start + size] for start in range(0, len(episodes), size))
    return [[e for e in group if e.rewards and e.end != "dropped"] for group in groups]


def _label(harvest: Harvest) -> None:
    episodes = harvest.episodes
    if not any(episode.rewards or episode.end == "dropped" for episode in episodes):
        raise UserError(
            f"The model got no turn in this step, for example on {episodes[0].task.source}. "
            "If the prompts are too long, raise rollout.max_context."
        )
    kept = {id(episode) for group in harvest.groups for episode in group}
    for episode in episodes:
        episode.set_aside = id(episode) not in kept
        for trajectory in episode.seats.values():
            trajectory.version = harvest.version
