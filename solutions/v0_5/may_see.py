"""Exercise may_see, from notebooks/v0_5_8_werewolf.ipynb.

Check it:  pytest labs/v0_5 -k may_see
Stuck?     agentrl-lab hint may_see
"""

from agentrl_lab.tasks.werewolf.rules import Event


def may_see(event: Event, seat: str, roles: dict[str, str]) -> bool:
    """Whether the player in this seat is told of an event. Decide by `event.kind`:

    - Everyone sees `night`, `day`, `died`, `nobody_died`, `speak`, `last_words`, `vote`, `out`
      and `end`.
    - Only the wolves see `talk` (their conferring), `kill` (their ballots) and `victim`.
    - A `role` event says what `event.player` is. They see it, and the wolves see each other's.
    - Only `event.player` sees `thought`, `check`, `checked`, `potion` and `warning` (the witch
      being told the victim).
    - Nobody sees any other kind, so that a new kind leaks nothing until it is listed here.

    Args:
        event: its `player` is "" for `night`, `day`, `nobody_died` and `end`.
        seat: a player's name.
        roles: each player's role: "werewolf", "villager", "seer" or "witch". Leave it unchanged.
    """
    is_wolf = roles[seat] == "werewolf"
    if event.kind in ("talk", "kill", "victim"):
        return is_wolf
    if event.kind == "role":
        return event.player == seat or (is_wolf and roles[event.player] == "werewolf")
    if event.kind in ("thought", "check", "checked", "potion", "warning"):
        return event.player == seat
    public = ("night", "day", "died", "nobody_died", "speak", "last_words", "vote", "out", "end")
    return event.kind in public
