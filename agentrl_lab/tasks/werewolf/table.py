"""Games in which every seat has a player, and none is being trained."""

from collections.abc import Sequence

from agentrl_lab.envs.protocol import Turn
from agentrl_lab.tasks.werewolf.env import Seating, WerewolfEnv
from agentrl_lab.utils.progress import progress
from agentrl_lab.utils.waiting import wait_for_all


def play_games(
    seeds: Sequence[int], seating: Seating, side: str, *, at_once: int = 16, quiet: bool = True
) -> list[Turn]:
    """Each game's last turn, which holds its log and the reward and scores of `side`."""
    ends: list[Turn] = []
    with progress("game", len(seeds), quiet=quiet) as update:
        while wave := seeds[len(ends) : len(ends) + at_once]:
            ends += wait_for_all(WerewolfEnv(seed, side, seating).reset() for seed in wave)
            update(len(ends), "")
    return ends
