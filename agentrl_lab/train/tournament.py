"""Play the games of a cross-play table. Nothing is trained."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.algos.league import cross_play_table
from agentrl_lab.base.splits import load_data
from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rl.settings import LeagueSettings
from agentrl_lab.rollout.matches import MODEL, NO_SIDES, PAST, SELF, Match
from agentrl_lab.runs.cross_play import CrossPlay
from agentrl_lab.train.builder import new_rollouts, opponent_pool, starting_model
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.log import notes
from agentrl_lab.utils.plugins import forget_files
from agentrl_lab.utils.progress import progress


def cross_play(
    recipe: str | Path,
    players: Sequence[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    quiet: bool = True,
) -> CrossPlay:
    """Every player against every player, on a recipe's held-out tasks, at `eval.temperature`.

    Args:
        recipe: its environment must have two sides.
        players: the environment's scripts, and models or runs as `model:NAME`.
    """
    config = load_config(recipe, overrides)
    if not isinstance(config, RLConfig) or config.sources:
        raise UserError("Cross-play needs an RL recipe with one environment.")
    if not players or len(set(players)) < len(players) or {SELF, PAST} & set(players):
        raise UserError(f"Name each player once: a script of the environment's, or {MODEL}NAME.")
    forget_files()
    with notes(quiet=quiet):
        tasks = load_data(config, training=False)[""].held_out
        policy, rollouts = starting_model(config), new_rollouts(config)
        bar = progress("pair", len(players) ** 2)
    config = config.model_copy(update={"league": LeagueSettings()})
    rollouts.league = pool = opponent_pool(
        config, policy, rollouts, tasks[0], dict.fromkeys(players, 1.0)
    )
    if len(pool.sides) != 2:
        raise UserError("Cross-play needs exactly two sides." if pool.sides else NO_SIDES)
    sampling = Sampling(config.rollout.max_new_tokens, config.eval.temperature)
    tasks = [task for task in tasks for _ in range(config.eval.samples)]

    def play(row: str, column: str) -> list[float | None]:
        torch.manual_seed(0)  # so that a cell does not depend on who else is in the table
        match = Match(pool.sides[0], opponent=column, player=row)
        games = rollouts.play(policy, tasks, sampling, matches=[match] * len(tasks))
        if not any(game.end == "done" for game in games):
            raise UserError(
                f"No game of {row} against {column} was finished: the first ended with "
                f"'{games[0].end}'. Check rollout.max_turns and rollout.max_context."
            )
        bar.update()
        return [game.match["result"] if game.end == "done" else None for game in games]

    with bar:
        cells = cross_play_table(list(players), play)
    return CrossPlay(pool.sides, _labels(players), cells)


def _labels(players: Sequence[str]) -> list[str]:
    """A model goes by its folder's name, unless two players would then have the same."""
    short = [Path(p.removeprefix(MODEL)).name if p.startswith(MODEL) else p for p in players]
    return short if len(set(short)) == len(short) else list(players)
