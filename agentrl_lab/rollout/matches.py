"""Who plays which side of a game: the policy, a frozen model, or a script of the environment's."""

import statistics
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from agentrl_lab.envs.protocol import Env, HasSides, SeatsOpponents
from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.policy import Policy
from agentrl_lab.rollout.engines.local import LocalEngine
from agentrl_lab.rollout.engines.protocol import Engine
from agentrl_lab.rollout.trajectory import Episode

SELF, PAST, MODEL = "self", "past", "model:"
NO_SIDES = (
    "This environment has no `sides`, so no opponent can be seated in it. It must name two or "
    "more sides, and ask the seats of all."
)


@dataclass(frozen=True)
class Frozen:
    """A model that plays and is not trained."""

    engine: Engine
    chat: Chat

    @classmethod
    def of(cls, policy: Policy, batch_size: int) -> "Frozen":
        return cls(LocalEngine(policy.model, policy.chat.stop_ids, batch_size), policy.chat)


@dataclass(frozen=True)
class Match:
    """`player` takes `side`, and `opponent` takes the other sides. `self` is the policy."""

    side: str
    opponent: str
    player: str = SELF

    def seat(self, env: Env, find: Callable[[str], Frozen]) -> dict[str, Frozen]:
        """Before the game starts. Returns the seats that frozen models play."""
        frozen: dict[str, Frozen] = {}
        for side, seats in sides_of(env).items():
            name = self._player_of(side)
            if name == SELF or (isinstance(env, SeatsOpponents) and env.seat_opponent(side, name)):
                continue
            if not is_model(name):
                raise UserError(
                    f"'{name}' is no player. Give {SELF}, {PAST}, {MODEL}NAME, or a script that "
                    "the environment's `seat_opponent` knows."
                )
            frozen |= dict.fromkeys(seats, find(name))
        return frozen

    def settle(self, episode: Episode, earned: Mapping[str, float]) -> None:
        """After the game. Note who won, and keep only the policy's seats, which are trained."""
        sides = sides_of(episode.env)
        for side, seats in sides.items():
            if self._player_of(side) != SELF:
                for seat in seats:
                    episode.seats.pop(seat, None)
                    episode.seat_rewards.pop(seat, None)
        totals = {s: statistics.fmean(earned.get(seat, 0) for seat in sides[s]) for s in sides}
        own, best_other = totals.pop(self.side), max(totals.values())
        result = 0.5 if own == best_other else float(own > best_other)
        episode.match = {"side": self.side, "opponent": self.opponent, "result": result}
        names = [f"win_rate/{self.side}/{self.opponent}"] + ["win_rate"] * (self.opponent != SELF)
        for name in names:
            episode.scores |= {name: result, f"{name}/of": 1.0}

    def _player_of(self, side: str) -> str:
        return self.player if side == self.side else self.opponent


def sides_of(env: Env) -> Mapping[str, Collection[str]]:
    return env.sides if isinstance(env, HasSides) else {}


def is_model(name: str) -> bool:
    return name == PAST or name.startswith(MODEL)
