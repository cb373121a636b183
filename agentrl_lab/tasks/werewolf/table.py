"""Games in which every seat has a player, and none is being trained."""

from collections.abc import Sequence

from agentrl_lab.envs.protocol import Turn
from agentrl_lab.tasks.werewolf.env import Seating, WerewolfEnv
from agentrl_lab.utils.event_loop import wait_for_all
from agentrl_lab.utils.log import notes
from agentrl_lab.utils.progress import progress


def play_games(
    seeds: Sequence[int], seating: Seating, side: str, *, at_once: int = 16, quiet: bool = True
) -> list[Turn]:
    """Each game's last turn, which holds its log and the reward and scores of `side`."""
    ends: list[Turn] = []
    with notes(quiet=quiet), progress("game", len(seeds)) as bar:
        while wave := seeds[len(ends) : len(ends) + at_once]:
            ends += wait_for_all(WerewolfEnv(seed, side, seating).reset() for seed in wave)
            bar.update(len(wave))
    return ends
