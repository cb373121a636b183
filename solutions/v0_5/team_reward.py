"""Exercise team_reward, from notebooks/v0_5_8_werewolf.ipynb.

Check it:  pytest labs/v0_5 -k team_reward
Stuck?     agentrl-lab hint team_reward
"""


def team_reward(side: str, winner: str | None, failed_side: str | None) -> float | None:
    """What a finished game pays every seat of the trained side, dead or alive.

    A win pays 1 and a loss 0. A game can also end early, with no winner, because a seat made no
    usable move. If that seat was on the trained side, the game pays -0.1, so that giving up is
    worse than losing. If it was an opponent, the game says nothing about the policy.

    Args:
        side: the trained side, "werewolf" or "good_guy".
        winner: the side that won, or None if the game ended early.
        failed_side: the side whose seat ended it early, or None if it has a winner.

    Returns:
        The reward, or None if the game is to be dropped.
    """
    if failed_side is None:
        return float(winner == side)
    return -0.1 if failed_side == side else None
