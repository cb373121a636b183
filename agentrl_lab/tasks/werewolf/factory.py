"""From a run's config to its games."""

import functools
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import MakeEnv
from agentrl_lab.errors import UserError
from agentrl_lab.rollout.matches import MODEL, PAST
from agentrl_lab.tasks.werewolf.both_sides import BothSidesEnv
from agentrl_lab.tasks.werewolf.env import WerewolfEnv
from agentrl_lab.tasks.werewolf.game import Game
from agentrl_lab.tasks.werewolf.players import MakePlayer, Player, find_players
from agentrl_lab.tasks.werewolf.rules import side_of
from agentrl_lab.tasks.werewolf.terse import reads_terse


def werewolf_envs(config: Any) -> MakeEnv:
    settings, side = config.own_settings, config.own_settings.trainable_target
    free = settings.speech == "free"
    # The text goes with the model, so that an older run is never shown a text that is new to it.
    terse = not free and reads_terse(config.model)
    text = {"free": free, "terse": terse, "system_prompt": config.system_prompt}
    opponent = find_players(settings.opponent, settings)

    def seating(game: Game) -> dict[str, Player]:
        theirs = [seat for seat, role in game.roles.items() if side_of(role) != side]
        return {seat: opponent(seat, game.seed) for seat in theirs}

    @functools.cache
    def find(name: str) -> MakePlayer | None:
        same_text = name.startswith(MODEL) and reads_terse(name.removeprefix(MODEL)) == terse
        return None if name == PAST or same_text else find_players(name, settings)

    def make_env(task: Task) -> WerewolfEnv:
        if not task.query.strip().isdecimal():
            raise UserError(f"{task.source}: a werewolf task is a seed, not {task.query!r:.60}.")
        if side == "both":
            return BothSidesEnv(int(task.query), find, **text)
        return WerewolfEnv(int(task.query), side, seating, **text)

    return make_env
