"""Whoever fills a seat that is not being trained: a script, or anything that reads and writes."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from agentrl_lab.envs.speakers import Speaker, SpeakerFailed, endpoint_speaker, local_speaker
from agentrl_lab.errors import UserError
from agentrl_lab.lm.endpoint import Endpoint
from agentrl_lab.messages import Message
from agentrl_lab.tasks.werewolf import language
from agentrl_lab.tasks.werewolf import terse as terse_text
from agentrl_lab.tasks.werewolf.knowledge import Knowledge
from agentrl_lab.tasks.werewolf.rules import Event, Move, Question
from agentrl_lab.tasks.werewolf.scripted import SCRIPTS, Script
from agentrl_lab.tasks.werewolf.settings import WerewolfSettings
from agentrl_lab.tasks.werewolf.styles import amateur, conformist, silent, varied

# Players whose script depends on the game's seed.
DRAWN: dict[str, Callable[[int], Script]] = {
    "varied": varied,
    "conformist": conformist,
    "silent": silent,
    "amateur": amateur,
}


class Player(Protocol):
    def move(self, view: Sequence[Event], question: Question) -> Move | Awaitable[Move]:
        """Choose from what this seat has seen. Raises `SpeakerFailed` if it cannot."""
        ...


# From a seat's name and the game's seed.
MakePlayer = Callable[[str, int], Player]


@dataclass(frozen=True)
class ScriptedPlayer:
    script: Script
    seat: str
    seed: int

    def move(self, view: Sequence[Event], question: Question) -> Move:
        # Games on one seed meet the same luck, so a group's rewards differ by the policy's moves.
        rng = random.Random(f"{self.seed} {self.seat} {view[-1].round} {question.kind}")
        return self.script(Knowledge(self.seat, view), question, rng)


class Briefing:
    """Turns a seat's growing view into the chat messages that are new to it."""

    def __init__(self, seat: str, free: bool, terse: bool, system_prompt: str = "") -> None:
        self.seat, self.free, self.terse, self.n_read = seat, free and not terse, terse, 0
        self.system = system_prompt or (language.RULES if self.free else "")

    def messages(self, view: Sequence[Event], question: Question) -> list[Message]:
        seat, unread = self.seat, view[self.n_read :]
        if self.terse:
            content = f"{terse_text.news(seat, unread)} {seat}"
        else:
            asked = language.reminder(seat, view) + language.ask(question, free=self.free)
            content = (language.news(seat, unread) + asked).lstrip("\n")
        messages: list[Message] = [{"role": "user", "content": content}]
        if self.system and not self.n_read:
            messages.insert(0, {"role": "system", "content": self.system})
        self.n_read = len(view)
        return messages

    def choices(self, question: Question) -> tuple[str, ...]:
        if self.terse:
            return tuple(terse_text.choices(question))
        return () if self.free else tuple(language.choices(question))

    def read(self, text: str, question: Question) -> Move | None:
        if self.terse:
            return terse_text.choices(question).get(f" {text.strip()}")
        return language.read_move(text, question, free=self.free)


class TextPlayer:
    """A model that keeps its own chat."""

    def __init__(self, speaker: Speaker, seat: str, *, free: bool, terse: bool = False) -> None:
        self.speaker, self.briefing = speaker, Briefing(seat, free, terse)
        self.chat: list[Message] = []

    async def move(self, view: Sequence[Event], question: Question) -> Move:
        self.chat += self.briefing.messages(view, question)
        text = await self.speaker(self.chat, self.briefing.choices(question))
        self.chat.append({"role": "assistant", "content": text})
        if move := self.briefing.read(text, question):
            return move
        raise SpeakerFailed(f"It made no legal move: {text!r:.200}")


def find_players(name: str, settings: WerewolfSettings) -> MakePlayer:
    """From a name as `werewolf.opponent` takes it."""
    if name in SCRIPTS:
        return lambda seat, seed: ScriptedPlayer(SCRIPTS[name], seat, seed)
    if name in DRAWN:
        return lambda seat, seed: ScriptedPlayer(DRAWN[name](seed), seat, seed)
    limits = settings.opponent_tokens, settings.opponent_temperature
    if name.startswith("model:"):
        model = name.removeprefix("model:")
        speaker = local_speaker(model, *limits, settings.concurrency)
        free, terse = settings.speech == "free", terse_text.reads_terse(model)
    elif name.startswith(("http://", "https://")):
        if not settings.endpoint_model:
            raise UserError(f"Set werewolf.endpoint_model to the model that {name} serves.")
        # Its sampling cannot be constrained, so it is always told the rules and the choices.
        endpoint = Endpoint(
            name,
            settings.endpoint_model,
            *limits,
            settings.concurrency,
            settings.timeout,
            settings.retries,
        )
        speaker, free, terse = endpoint_speaker(endpoint), True, False
    else:
        scripts = ", ".join([*SCRIPTS, *DRAWN])
        raise UserError(f"'{name}' is no player. Give {scripts}, model:NAME or a URL.")
    return lambda seat, seed: TextPlayer(speaker, seat, free=free, terse=terse)
