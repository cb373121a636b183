"""Exercise winning_side, from notebooks/v0_5_8_werewolf.ipynb.

Check it:  pytest labs/v0_5 -k winning_side
Stuck?     agentrl-lab hint winning_side
"""

from agentrl_lab.tasks.werewolf.rules import MAX_ROUNDS


def winning_side(living: list[str], rounds_played: int) -> str | None:
    """Who has won: "good_guy", "werewolf", or None while the game goes on.

    The village wins when no wolf lives, whatever else holds. Otherwise the wolves win when they
    are at least as many as all the others, or once `MAX_ROUNDS` rounds have been played.

    Args:
        living: the role of each living player, such as "werewolf" or "seer". Leave it unchanged.
        rounds_played: whole rounds, of a night and a day each.
    """
    raise NotImplementedError  # Replace this line with your code.
