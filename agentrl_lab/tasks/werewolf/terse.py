"""The game in few words, for the bundled model: about three tokens an event.

    You Ada werewolf partner Ben
    Night Ada kill Cleo Ben kill Cleo ...
    Day Cleo died Dan accuse Eve Eve pass Finn checked werewolf Ada ...

A question is only the seat's own name, so its reply looks like any other player's line. What the
model learns by reading the others then helps it to write.
"""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

from agentrl_lab.lm.loading import is_tiny, locate
from agentrl_lab.tasks.werewolf.rules import Event, Move, Question

# In the config of a model that was pretrained on this text, and of all that are trained from it.
MARK = "agentrl_lab_terse_werewolf"
# No headers. Only an end token marks a line as the seat's own.
CHAT_TEMPLATE = (
    "{%- for message in messages %}{{ message.content }}"
    "{%- if message.role == 'assistant' %}<|im_end|>{% endif %}{% endfor %}"
)
EVENTS = {
    "night": "\nNight",
    "day": "\nDay",
    "victim": " victim {player}",
    "warning": " victim {target}",
    "checked": " checked {detail} {target}",
    "died": " {player} died",
    "nobody_died": " Nobody died",
    "out": " {player} out",
}
MOVES = ("talk", "kill", "potion", "check", "speak", "last_words", "vote")
VERBS = {"vote": "votes", "claim": "role", "report": "checked"}


def reads_terse(model: str) -> bool:
    if not is_tiny(model):
        return False
    return MARK in json.loads((Path(locate(model)) / "config.json").read_text(encoding="utf-8"))


def phrase(kind: str, move: Move) -> str:
    """The words after a player's name. The wolves propose with `kill`, and then cast ballots."""
    verb = "votes" if kind == "kill" else VERBS.get(move.verb, move.verb)
    return "".join(f" {word}" for word in (verb, move.role, move.target) if word)


@functools.lru_cache(maxsize=4096)
def choices(question: Question) -> dict[str, Move]:
    return {phrase(question.kind, move): move for move in question.moves}


def news(seat: str, events: Sequence[Event]) -> str:
    """Events as this seat reads them, without the moves that it has just written itself."""
    roles = {event.player: event.detail for event in events if event.kind == "role"}
    text = f" You {seat} {roles.pop(seat)}" if roles else ""
    text += "".join(f" partner {partner}" for partner in roles)
    for event in events:
        if event.kind in EVENTS:
            text += EVENTS[event.kind].format(**vars(event), target=event.move.target)
        elif event.kind in MOVES and event.player != seat:
            text += f" {event.player}{phrase(event.kind, event.move)}"
    return text
