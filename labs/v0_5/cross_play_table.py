"""Exercise cross_play_table, from notebooks/v0_5_9_self_play.ipynb.

Check it:  pytest labs/v0_5 -k cross_play_table
Stuck?     agentrl-lab hint cross_play_table
"""

from collections.abc import Callable, Sequence


def cross_play_table(
    players: list[str], play: Callable[[str, str], Sequence[float | None]]
) -> list[list[tuple[float, int]]]:
    """Let every player meet every player, itself included, on both sides of a game.

    Args:
        players: their names. Leave the list unchanged.
        play: `play(a, b)` plays many games with `a` on the first side and `b` on the second. It
            returns `a`'s result in each: 1 for a win, 0.5 for a draw, 0 for a loss, or None for a
            game that was dropped. At least one is not None. It is slow, so call it once a cell.

    Returns:
        A row for each player on the first side, with a cell for each player on the second. A cell
        is the row player's mean result and the number of games, both without the dropped games.
    """
    raise NotImplementedError  # Replace this line with your code.
