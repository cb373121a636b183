"""Exercise play_together, from notebooks/v0_5_2_rollouts.ipynb.

Check it:  pytest labs/v0_5 -k play_together
Stuck?     agentrl-lab hint play_together
"""

from collections.abc import Callable

from agentrl_lab.lm.sampling import Completion, Request
from agentrl_lab.rollout.collector import EpisodeState


def play_together(
    games: list[EpisodeState],
    generate: Callable[[list[Request]], list[Completion]],
    advance: Callable[[list[tuple[EpisodeState, list[Completion]]]], None],
) -> None:
    """Play every game to its end, in rounds, with one call to `generate` and `advance` a round.

    `game.waiting` is a dict from each seat that must reply now to its request. A game with nobody
    waiting is over, and may be so from the start. Neither function is ever given an empty list.

    Args:
        games: leave the list itself unchanged.
        generate: takes a list of all the round's requests, game after game and within a game in
            the order of `waiting`. It returns a completion for each, in the same order.
        advance: takes a list with a pair for each game that is not over, in order: the game, and
            a list of the completions for its seats. It plays them and renews each `waiting`.
    """
    while playing := [game for game in games if game.waiting]:
        requests = [request for game in playing for request in game.waiting.values()]
        completions = iter(generate(requests))
        advance([(game, [next(completions) for _ in game.waiting]) for game in playing])
