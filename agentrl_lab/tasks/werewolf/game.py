"""The game itself. It knows nothing of text or models, and replays from its seed and the moves."""

import functools
import random
from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from agentrl_lab.tasks.werewolf.rules import (
    ROLE_NAMES,
    ROLES,
    SEATS,
    TALK_ROUNDS,
    Event,
    Move,
    Question,
    may_see,
    winning_side,
)

Result = TypeVar("Result")
# A part of the game. It pauses with questions for some seats, and is resumed with their moves.
Phase = Generator[dict[str, Question], Mapping[str, Move], Result]


class Game:
    """Answer `questions` through `play` until there are none. Then there is a `winner`.

    Attributes:
        events: all that has happened, secrets included.
        views: the events that each seat has been told of. Give a player nothing else.
        history: the moves of each call to `play`.
    """

    def __init__(self, seed: int) -> None:
        self.seed, self.round = seed, 0
        dealt = random.Random(f"{seed} roles").sample(ROLES, len(ROLES))
        self.roles = dict(zip(SEATS, dealt, strict=True))
        self.alive, self.potions = list(SEATS), {"heal", "poison"}
        self.events: list[Event] = []
        self.views: dict[str, list[Event]] = {seat: [] for seat in SEATS}
        self.history: list[dict[str, Move]] = []
        self.winner: str | None = None
        self._script = self._rounds()
        self.questions = next(self._script)

    @classmethod
    def replay(cls, seed: int, history: Iterable[Mapping[str, Move]]) -> "Game":
        game = cls(seed)
        for moves in history:
            game.play(moves)
        return game

    def play(self, moves: Mapping[str, Move]) -> None:
        """Take one move from every seat that is asked. A refused call changes nothing."""
        if not moves or moves.keys() != self.questions.keys():
            raise ValueError(f"The game asks {list(self.questions)}, not {list(moves)}.")
        for seat, move in moves.items():
            if move.bare not in self.questions[seat].moves:
                raise ValueError(f"{seat} may not {move.verb} {move.target} now.")
        self.history.append(dict(moves))
        try:
            self.questions = self._script.send(moves)
        except StopIteration:
            self.questions = {}

    def _rounds(self) -> Phase[None]:
        for seat, role in self.roles.items():
            self._tell("role", seat, detail=role)
        while not self.winner:
            self.round += 1
            bitten, poisoned = yield from self._night()
            self._tell("day")
            for seat in (dead := [seat for seat in self.alive if seat in (bitten, poisoned)]):
                self.alive.remove(seat)
                self._tell("died", seat)
            if not dead:
                self._tell("nobody_died")
            if not self._is_over(self.round - 1):
                if self.round == 1 and bitten and bitten != poisoned:
                    yield from self._speak(bitten, "last_words")
                yield from self._day()
        self._tell("end", detail=self.winner)

    def _night(self) -> Phase[tuple[str, str]]:
        """Returns who dies by the wolves, and who by poison. Either may be nobody."""
        self._tell("night")
        victim = yield from self._hunt()
        questions = {}
        for seer in self._living("seer"):
            questions[seer] = Question("check", self._against("check", seer))
        for witch in self._living("witch") if self.potions else []:
            potions = [Move("heal", victim), *self._against("poison", witch)]
            held = [move for move in potions if move.verb in self.potions]
            questions[witch] = Question("potion", (*held, Move("pass")))
            if "heal" in self.potions:
                self._tell("warning", witch, Move("kill", victim))
        poisoned = ""
        for seat, move in (yield from self._ask(questions)).items():
            self.potions.discard(move.verb)
            if move.verb == "check":
                self._tell("checked", seat, move, self.roles[move.target])
            victim = "" if move.verb == "heal" else victim
            poisoned = move.target if move.verb == "poison" else poisoned
        return victim, poisoned

    def _hunt(self) -> Phase[str]:
        wolves, proposed = self._living("werewolf"), {}
        for wolf in wolves * TALK_ROUNDS if len(wolves) > 1 else []:
            moves = yield from self._ask({wolf: Question("talk", self._against("kill", wolf))})
            proposed[wolf] = moves[wolf].target
            if len(proposed) > 1 and len(set(proposed.values())) == 1:
                break
        victim = yield from self._poll("kill", wolves)
        self._tell("victim", victim)
        return victim

    def _day(self) -> Phase[None]:
        for seat in self.alive:
            yield from self._speak(seat, "speak")
        out = yield from self._poll("vote", self.alive)
        self.alive.remove(out)
        self._tell("out", out)
        if not self._is_over(self.round):
            yield from self._speak(out, "last_words")

    def _speak(self, seat: str, kind: str) -> Phase[None]:
        yield from self._ask({seat: Question(kind, _speeches(seat, tuple(self.alive)))})

    def _poll(self, verb: str, voters: list[str]) -> Phase[str]:
        """A blind vote. The seed settles a tie."""
        ballots = yield from self._ask({v: Question(verb, self._against(verb, v)) for v in voters})
        counts = Counter(move.target for move in ballots.values())
        order = random.Random(f"{self.seed} {self.round} {verb}").sample(SEATS, len(SEATS))
        return max(order, key=lambda seat: counts[seat])

    def _ask(self, questions: dict[str, Question]) -> Phase[Mapping[str, Move]]:
        """Nothing is told until every move is in, which is what keeps a vote blind."""
        moves = (yield questions) if questions else {}
        for seat, question in questions.items():
            if thought := moves[seat].thought:
                self._tell("thought", seat, detail=thought)
            self._tell(question.kind, seat, replace(moves[seat], thought=""))
        return {seat: moves[seat] for seat in questions}

    def _tell(
        self, kind: str, player: str = "", move: Move | None = None, detail: str = ""
    ) -> None:
        event = Event(kind, self.round, player, move or Move("pass"), detail)
        self.events.append(event)
        for seat, view in self.views.items():
            if may_see(event, seat, self.roles):
                view.append(event)

    def _is_over(self, rounds_played: int) -> bool:
        self.winner = winning_side([self.roles[seat] for seat in self.alive], rounds_played)
        return self.winner is not None

    def _living(self, role: str) -> list[str]:
        return [seat for seat in self.alive if self.roles[seat] == role]

    def _against(self, verb: str, seat: str) -> tuple[Move, ...]:
        return tuple(Move(verb, other) for other in self.alive if other != seat)


@functools.cache
def _speeches(seat: str, alive: tuple[str, ...]) -> tuple[Move, ...]:
    # A check may be reported on the dead too, since the seer's target can die that night.
    checkable = [other for other in SEATS if other != seat]
    return (
        *(Move(verb, other) for verb in ("accuse", "defend") for other in alive if other != seat),
        *(Move("claim", role=role) for role in ROLE_NAMES),
        *(Move("report", o, role) for role in ROLE_NAMES if role != "seer" for o in checkable),
        Move("pass"),
    )
