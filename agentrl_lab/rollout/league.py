"""The opponent pool: whom the policy meets in a game with several sides.

A policy that always meets one opponent learns that opponent's weaknesses. Here each group of games
draws a side and an opponent: a script, a frozen model, an earlier copy of the policy, or the policy
itself. This is the prioritised fictitious self-play of Vinyals et al. (2019), with three changes:
one policy learns and there are no exploiters, scripts are in the pool, and the earlier copies count
as one opponent, of which each step meets one copy.
"""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from agentrl_lab.algos.league import draw_opponents, opponent_probabilities
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.lifecycle import closing_all
from agentrl_lab.envs.protocol import MakeEnv
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.weights import snapshot
from agentrl_lab.rollout.engines.local import LocalReplica
from agentrl_lab.rollout.engines.protocol import EngineConfig
from agentrl_lab.rollout.matches import MODEL, NO_SIDES, PAST, SELF, Frozen, Match, sides_of
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.utils.seeds import derive_seed

RECENT_STEPS = 30  # over which a win rate is counted


@dataclass(eq=False)
class OpponentPool:
    """The fields after `task`, which is any one, are the settings of the config's `league`.

    Attributes:
        sides: the game's. Empty if the environment seats its own opponents.
        matches: every side against each of its opponents.
    """

    policy: Policy
    make_env: MakeEnv
    task: Task
    opponents: Mapping[str, float]
    by_side: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    focus: float = 0.0
    snapshot_every: int = 20
    keep: int = 10
    eval_opponents: Sequence[str] = ()
    batch_size: int = 64
    load_model: Callable[[str], Policy] = load_policy

    def __post_init__(self) -> None:
        self._frozen: dict[str, Frozen] = {}
        with closing_all() as envs:
            self.sides = list(sides_of(envs.make(self.make_env, self.task)))
            for side in self.by_side:
                if side not in self.sides:
                    cause = suggest(side, self.sides) if self.sides else NO_SIDES
                    raise UserError(f"league.by_side.{side} names no side. {cause}")
            self.matches = [Match(side, name) for side in self.sides for name in self._shares(side)]
            for match in self.matches:  # so that a wrong name stops the run before it starts
                match.seat(envs.make(self.make_env, self.task), self.find)
        # For each step, (matches, 2): the games won and the games played.
        self._results: list[Tensor] = []
        # The policy's weights as one vector, by the number of steps that it had taken.
        self._copies: dict[int, Tensor] = {}

    def draw(self, step: int, n_groups: int, group_size: int, seed: int) -> list[Match]:
        """A match for each game of this step."""
        if len(self.sides) < 2:
            raise UserError(f"league.opponents cannot be used. {NO_SIDES}")
        rng = random.Random(derive_seed(seed, step, 0, 0, 0))
        if any(match.opponent == PAST for match in self.matches):
            self._bring_back_a_copy(step, rng)
        won, played = sum(self._results[-RECENT_STEPS:], torch.zeros(len(self.matches), 2)).T
        # One imagined win and one loss, so that no opponent's chance falls to 0.
        win_rates = ((won + 1) / (played + 2)).tolist()
        shares = [self._shares(match.side)[match.opponent] for match in self.matches]
        probabilities = opponent_probabilities(shares, win_rates, self.focus)
        return draw_opponents(self.matches, probabilities, n_groups, group_size, rng)

    def record(self, episodes: Sequence[Episode]) -> None:
        results = torch.zeros(len(self.matches), 2)
        for episode in episodes:
            if episode.is_usable:
                row = self.matches.index(Match(episode.match["side"], episode.match["opponent"]))
                results[row] += torch.tensor([episode.match["result"], 1.0])
        self._results.append(results)

    def held_out_matches(self, n_tasks: int, samples: int) -> list[Match]:
        """The tasks take turns among the sides and the opponents that never change."""
        every = dict.fromkeys(itertools.chain(self.opponents, *self.by_side.values()))
        names = self.eval_opponents or [name for name in every if name not in (SELF, PAST)]
        matches = itertools.cycle([Match(side, name) for name in names for side in self.sides])
        return [match for match in itertools.islice(matches, n_tasks) for _ in range(samples)]

    def find(self, name: str) -> Frozen:
        policy, size = self.policy, self.batch_size
        if name == PAST and name not in self._frozen:
            self._past = LocalReplica(EngineConfig.of(policy, size), policy.model.device)
            self._frozen[name] = Frozen(self._past, policy.chat)
        elif name not in self._frozen:
            self._frozen[name] = Frozen.of(self.load_model(name.removeprefix(MODEL)), size)
        return self._frozen[name]

    def history(self, step: int) -> list[Tensor]:
        """What a checkpoint of this step must hold. A later step may have begun."""
        copies = {version: copy for version, copy in self._copies.items() if version < step}
        return [torch.stack(self._results[:step]), torch.tensor(list(copies)), *copies.values()]

    def replay(self, history: list[Tensor]) -> None:
        results, versions, *copies = history
        self._results = list(results)
        self._copies = dict(zip(versions.tolist(), copies, strict=True))

    def _shares(self, side: str) -> Mapping[str, float]:
        return self.by_side.get(side) or self.opponents

    def _bring_back_a_copy(self, step: int, rng: random.Random) -> None:
        shapes = {name: weight.shape for name, weight in self._past.model.named_parameters()}
        if (step - 1) % self.snapshot_every == 0:
            weights = snapshot(self.policy.model)
            # One more than is drawn from, since a checkpoint of the step before may yet be written.
            self._copies = dict(list(self._copies.items())[-self.keep :])
            self._copies[step - 1] = torch.cat([weights[name].flatten() for name in shapes])
        copy = rng.choice(list(self._copies.values())[-self.keep :])
        parts = zip(shapes, copy.split([shape.numel() for shape in shapes.values()]), strict=True)
        self._past.load({name: part.view(shapes[name]) for name, part in parts})
