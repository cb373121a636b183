"""The pieces of the game, and the rules that say who sees what and who has won."""

from dataclasses import dataclass

from agentrl_lab.exercise import exercise

SEATS = ("Ada", "Ben", "Cleo", "Dan", "Eve", "Finn", "Gus")
ROLES = ("werewolf", "werewolf", "villager", "villager", "villager", "seer", "witch")
ROLE_NAMES = tuple(dict.fromkeys(ROLES))
SIDES = ("werewolf", "good_guy")
SPEECHES = ("speak", "last_words")
MAX_ROUNDS = 30
TALK_ROUNDS = 3


@dataclass(frozen=True)
class Move:
    """What a player does or says.

    Attributes:
        verb: an action (kill, heal, poison, check, vote), a speech (accuse, defend, claim, report),
            or pass. A free speech has the verb that it amounts to.
        target: a player. `report` tells of a check on them.
        role: the one that is claimed or reported.
        words: a free speech, as it was spoken.
        thought: reasoning that came first.
    """

    verb: str
    target: str = ""
    role: str = ""
    words: str = ""
    thought: str = ""

    @property
    def bare(self) -> "Move":
        """Without its words and thought, as a `Question` lists it."""
        return Move(self.verb, self.target, self.role)


@dataclass(frozen=True)
class Question:
    """What a player must decide (talk, kill, potion, check, speak, last_words, vote), and how."""

    kind: str
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class Event:
    """Something that happened. `may_see` lists the kinds.

    Attributes:
        player: who did it, or whom it happened to.
        move: what they did. Its `thought` is always empty: that is an event of its own.
        detail: a role, a thought or the winning side.
    """

    kind: str
    round: int
    player: str = ""
    move: Move = Move("pass")
    detail: str = ""


@exercise("v0_5")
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


def winning_side(living: list[str], rounds_played: int) -> str | None:
    """Who has won: "good_guy", "werewolf", or None while the game goes on.

    The village wins when no wolf lives, whatever else holds. Otherwise the wolves win when they
    are at least as many as all the others, or once `MAX_ROUNDS` rounds have been played.

    Args:
        living: the role of each living player, such as "werewolf" or "seer". Leave it unchanged.
        rounds_played: whole rounds, of a night and a day each.
    """
    wolves = living.count("werewolf")
    if not wolves:
        return "good_guy"
    return "werewolf" if 2 * wolves >= len(living) or rounds_played >= MAX_ROUNDS else None


def side_of(role: str) -> str:
    return "werewolf" if role == "werewolf" else "good_guy"
