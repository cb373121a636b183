"""The game in words: events and questions for a seat to read, and moves from what it writes."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from agentrl_lab.tasks.werewolf.rules import ROLE_NAMES, SEATS, SPEECHES, Event, Move, Question

RULES = (
    f"You are playing werewolf. The players are {', '.join(SEATS)}: two werewolves, three "
    "villagers, a seer and a witch. Each night the wolves kill a player, the seer learns a "
    "player's role, and the witch may use her one heal or her one poison. Each day all speak and "
    "then vote a player out. The village wins when no wolf lives. The wolves win when they are as "
    "many as the rest. You may first reason inside <think></think>, which nobody else sees."
)
SENTENCES = {
    "claim": "I am a {role}.",
    "report": "I checked a {role}: {target}.",
    "pass": "I pass.",
}
EVENTS = {
    "night": "\nNight {round}.",
    "day": "\nDay {round}.",
    "talk": " {player}: {said}",
    "kill": " {player} votes {target}.",
    "victim": " The victim is {player}.",
    "warning": " The victim is {target}.",
    "potion": " {player}: {said}",
    "check": " {player}: {said}",
    "checked": " You checked a {detail}: {target}.",
    "died": " {player} died.",
    "nobody_died": " Nobody died.",
    "speak": " {player}: {said}",
    "last_words": " {player}: {said}",
    "vote": " {player} votes {target}.",
    "out": " {player} is out.",
    "thought": " {player} thinks: {detail}",
    "role": " {player} is a {detail}.",
}
ENDINGS = {"werewolf": "\nThe wolves have won.", "good_guy": "\nThe village has won."}
QUESTIONS = {
    "talk": " Speak.",
    "kill": " Choose.",
    "potion": " Use a potion?",
    "check": " Choose.",
    "speak": " Speak.",
    "last_words": " Last words.",
    "vote": "\nVote.",
}
# A seat has just written these itself. Its ballot is repeated, to keep the list whole.
OWN_MOVES = ("talk", "kill", "potion", "check", "thought", *SPEECHES)

_NAME, _ROLE = rf"\b({'|'.join(SEATS)})\b", rf"\b({'|'.join(ROLE_NAMES)}|wolf)\b"
_GAP = r"[^.!?\n]{0,40}?"
# What a free speech amounts to for scripted listeners. The first pattern that is found counts.
_MEANINGS = [
    ("report", rf"\bI (?:have )?checked (?=.{{0,60}}?{_NAME})(?=.{{0,60}}?{_ROLE})"),
    ("claim", rf"\bI(?: am|'m|’m) (?:a|the) (?:real )?(){_ROLE}"),
    ("defend", rf"\bI (?:defend|trust|believe) {_NAME}(?! is (?:a|the) (?:were)?wolf)()"),
    ("accuse", rf"\b(?:I (?:accuse|suspect)|vote){_GAP}{_NAME}()"),
    ("accuse", rf"{_NAME} is (?:a|the) (?:were)?wolf()"),
]


def sentence(move: Move) -> str:
    """A move in the controlled language."""
    return SENTENCES.get(move.verb, "I {verb} {target}.").format(**vars(move))


@functools.lru_cache(maxsize=4096)
def choices(question: Question) -> dict[str, Move]:
    return {sentence(move): move for move in question.moves}


def describe(event: Event) -> str:
    """An event, after the white space that parts it from the one before."""
    if event.kind == "end":
        return ENDINGS[event.detail]
    move = event.move
    # Quoted and on one line, a speech cannot pass for another player's or for an announcement.
    said = json.dumps(move.words, ensure_ascii=False) if move.words else sentence(move)
    return EVENTS[event.kind].format(**vars(event), target=move.target, said=said)


def news(seat: str, events: Sequence[Event], separator: str = "") -> str:
    """Events as this seat reads them. A player who passes is not heard at all."""
    own = (event.detail for event in events if event.kind == "role" and event.player == seat)
    text = "".join(f"You are {seat}. Your role is {role}." for role in own)
    return text + "".join(separator + describe(e) for e in events if _is_news(e, seat))


def _is_news(event: Event, seat: str) -> bool:
    is_silence = event.kind in SPEECHES and event.move.verb == "pass" and not event.move.words
    is_own = event.player == seat and event.kind in OWN_MOVES
    return not (is_silence or is_own or event.kind == "role")


def reminder(seat: str, view: Sequence[Event]) -> str:
    """A wolf is told its partner with every question. A small model loses track of it otherwise."""
    partners = (e.player for e in view[:2] if e.kind == "role" and e.player != seat)
    return "".join(f" Your partner is {partner}." for partner in partners)


def ask(question: Question, *, free: bool) -> str:
    if not free:
        return QUESTIONS[question.kind]
    if question.kind == "talk":
        return f" Speak to your partner. End with one of: {' | '.join(choices(question))}"
    if question.kind in SPEECHES:
        forms = "I accuse NAME. | I defend NAME. | I am a ROLE. | I checked a ROLE: NAME. | I pass."
        return f"{QUESTIONS[question.kind]} Say what you like. All will understand: {forms}"
    return f"{QUESTIONS[question.kind]} End with one of: {' | '.join(choices(question))}"


def read_move(text: str, question: Question, *, free: bool) -> Move | None:
    """The move that a reply makes, or None if it makes no legal one."""
    if not free:
        return choices(question).get(text.strip())
    thought, words = split_thought(text)
    if move := choices(question).get(words):
        return replace(move, thought=thought)
    move = _meaning(words, question) if question.kind in SPEECHES else _action(words, question)
    spoken = words if question.kind in (*SPEECHES, "talk") else ""
    return replace(move, words=spoken, thought=thought) if move and words else None


def split_thought(text: str) -> tuple[str, str]:
    """Private reasoning, and the rest. In doubt, as with an unclosed tag, text is private."""
    closed, _, rest = text.rpartition("</think>")
    words, _, unclosed = rest.partition("<think>")
    return re.sub(r"</?think>", " ", f"{closed} {unclosed}").strip(), words.strip()


def _meaning(words: str, question: Question) -> Move:
    for verb, pattern in _MEANINGS:
        if found := re.search(pattern, words, re.IGNORECASE):
            role = found[2].lower()
            move = Move(verb, found[1].capitalize(), "werewolf" if role == "wolf" else role)
            if move in question.moves:
                return move
    return Move("pass")


def _action(words: str, question: Question) -> Move | None:
    """The last action that is stated, or else the only player who is named."""
    verbs = list(dict.fromkeys(move.verb for move in question.moves))
    acting = "|".join(["heal", "poison"] if question.kind == "potion" else verbs)
    stated = re.findall(rf"\b({acting})\b{_GAP}{_NAME}|\b(pass)\b", words, re.IGNORECASE)
    named = {name.capitalize() for name in re.findall(_NAME, words, re.IGNORECASE)}
    if stated:
        verb, name, passed = stated[-1]
        move = Move((verb or passed).lower(), name.capitalize())
    elif len(named) == len(verbs) == 1:
        move = Move(verbs[0], named.pop())
    else:
        return None
    return move if move in question.moves else None
