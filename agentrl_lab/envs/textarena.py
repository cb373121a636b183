"""A game from the TextArena package, as `env=textarena:TicTacToe-v0`. The policy has every seat."""

from collections.abc import Mapping
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import MakeEnv, Reply, Turn
from agentrl_lab.envs.registry import EnvSettings, EnvSpec, register_family
from agentrl_lab.envs.single_turn import opening_messages
from agentrl_lab.errors import UserError
from agentrl_lab.messages import after_thinking
from agentrl_lab.utils.plugins import import_extra

PREFIX = "textarena:"


class TextArenaEnv:
    def __init__(self, game: Any, players: int, seed: int, system_prompt: str) -> None:
        self.game, self.seed, self.system_prompt = game, seed, system_prompt
        self.seats = [f"player{number}" for number in range(players)]
        self.sides = {seat: [seat] for seat in self.seats}

    def reset(self) -> Turn:
        self.game.reset(num_players=len(self.seats), seed=self.seed)
        return self._ask()

    def step(self, replies: Mapping[str, Reply]) -> Turn:
        (reply,) = replies.values()
        done, _ = self.game.step(after_thinking(reply.text))
        if not done:
            return self._ask()
        rewards, _ = self.game.close()
        return Turn(seat_rewards={self.seats[n]: paid for n, paid in (rewards or {}).items()})

    def _ask(self) -> Turn:
        """An observation holds all that its player has seen so far, so it is a whole context."""
        player, observation = self.game.get_observation()
        messages = opening_messages(Task(str(observation), ""), self.system_prompt)
        return Turn({self.seats[player]: messages}, new_context=[self.seats[player]])


def textarena_envs(config: EnvSettings) -> MakeEnv:
    textarena, options = import_extra("textarena", "textarena"), dict(config.env_args)
    players, name = str(options.pop("players", 2)), str(config.env).removeprefix(PREFIX)
    if options or not (players.isdecimal() and int(players)):
        raise UserError("A TextArena game takes only env_args.players, a whole number above 0.")
    return lambda task: TextArenaEnv(
        textarena.make(name), int(players), task.seed, config.system_prompt
    )


register_family(
    lambda name: name.startswith(PREFIX),
    EnvSpec(textarena_envs, reads=("system_prompt", "env_args"), several_seats=True),
)
