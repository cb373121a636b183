"""Families of scripted players. A game's seed draws one style for each side.

A policy that meets one script learns that script's habits. Here no habit is in every game.
"""

import functools
import random
from dataclasses import dataclass, replace

from agentrl_lab.tasks.werewolf.knowledge import Knowledge
from agentrl_lab.tasks.werewolf.rules import ROLE_NAMES, SEATS, SPEECHES, Move, Question
from agentrl_lab.tasks.werewolf.scripted import (
    Script,
    accusations,
    certainties,
    good_guy,
    highest,
    loud_wolf,
    random_move,
    scripted_move,
)

CARELESSNESS = (0.0, 0.1, 0.3, 0.6)  # the shares of random moves that an amateur may have
OUTSIDER = 20.0  # suspicion: more than any habit gives, and less than a believed report


@dataclass(frozen=True)
class VillageStyle:
    """Each number is the suspicion that one such act earns. It may be negative.

    Attributes:
        believes: which claim to be the seer: the `first`, the `last`, the `only` one, or `none`.
        doubted_claim: for any other such claim.
        attacked_the_dead: for a ballot or an accusation against one who then died at night.
        spoke: for any speech today but a pass.
        talks: `suspects` accuses only with a reason, `always` has something to say, `never` passes.
        open_seer: the seer reports every check, and not only a wolf.
        by_seat: a tie goes to the first in seat order, which unites the side's votes.
        password: the kind of speech that all of the village makes, to tell the wolves apart.
    """

    believes: str
    doubted_claim: float
    accused: float
    defended: float
    accused_me: float
    attacked_the_dead: float
    spoke: float
    talks: str
    open_seer: bool
    by_seat: bool
    password: Move | None = None

    @classmethod
    def draw(cls, rng: random.Random) -> "VillageStyle":
        def weight(low: float, high: float) -> float:
            return rng.choice([0.0, rng.uniform(low, high)])

        return cls(
            believes=rng.choice(["first", "first", "only", "only", "last", "none"]),
            doubted_claim=rng.uniform(0, 4),
            accused=weight(0, 2),
            defended=weight(-2, 0),
            accused_me=weight(0, 2),
            attacked_the_dead=weight(0, 2),
            spoke=weight(-1, 1),
            talks=rng.choice(["suspects", "suspects", "always", "never"]),
            open_seer=rng.random() < 0.3,
            by_seat=rng.random() < 0.3,
        )

    def __call__(self, known: Knowledge, question: Question, rng: random.Random) -> Move:
        move = good_guy(known, question, rng, self._suspicion(known))
        if question.kind not in SPEECHES:
            return move
        if self.password:
            return _like(self.password, question, rng)
        if move.verb == "report":
            return move
        if self.open_seer and (checks := known.events("checked")):
            return Move("report", checks[-1].move.target, checks[-1].detail)
        if self.talks == "always" and move.verb == "pass":
            return Move(rng.choice(["accuse", "defend"]), rng.choice(known.others))
        return Move("pass") if self.talks == "never" else move

    def _suspicion(self, known: Knowledge) -> dict[str, float]:
        claims = known.seer_claims
        options = {"first": claims[:1], "last": claims[-1:], "only": claims * (len(claims) == 1)}
        believed = next(iter(options.get(self.believes, [])), None)
        suspicion = certainties(known, trusted=believed)
        for claimant in set(claims) - {believed}:
            suspicion[claimant] += self.doubted_claim
        for seat, count in accusations(known).items():
            suspicion[seat] += self.accused * count
        for event in known.speeches("defend", today=True):
            suspicion[event.move.target] += self.defended
        for event in known.events("speak", today=True):
            suspicion[event.player] += self.spoke * (event.move.verb != "pass")
        dead = {event.player for event in known.events("died")}
        for event in known.events("vote") + known.speeches("accuse"):
            suspicion[event.player] += self.attacked_the_dead * (event.move.target in dead)
            suspicion[event.player] += self.accused_me * (event.move.target == known.me)
        for event in known.events("speak") if self.password else []:
            suspicion[event.player] += OUTSIDER * (replace(event.move, target="") != self.password)
        for place, seat in enumerate(SEATS if self.by_seat else ()):
            suspicion[seat] -= 0.001 * place
        return suspicion


@dataclass(frozen=True)
class WolfStyle:
    """Attributes:
    speeches: a wolf draws each speech from these: `accuse`, `defend`, `pass`, `claim` to be a
        villager, or `copy` the kind of speech that the village made last.
    lies: the chance that the wolves report a false check on a day.
    by_seat: as for the village.
    """

    speeches: tuple[str, ...]
    lies: float
    by_seat: bool

    @classmethod
    def draw(cls, rng: random.Random) -> "WolfStyle":
        kinds = ["accuse", "accuse", "pass", "pass", "copy", "copy", "defend", "claim"]
        speeches = tuple(rng.choices(kinds, k=rng.choice([1, 1, 2])))
        return cls(speeches, lies=rng.choice([0, 0, 0.3, 0.8]), by_seat=rng.random() < 0.5)

    def __call__(self, known: Knowledge, question: Question, rng: random.Random) -> Move:
        if question.kind in ("talk", "kill"):
            return loud_wolf(known, question, rng)
        prey, heat = [seat for seat in known.others if seat not in known.roles], accusations(known)
        target = max(prey, key=heat.__getitem__) if self.by_seat else highest(prey, heat, rng)
        if question.kind == "vote":
            return Move("vote", target)
        liars = [seat for seat in known.seer_claims if seat in known.roles]
        if known.me in liars or (not liars and rng.random() < self.lies):
            return Move("report", target, "werewolf")
        kind = rng.choice(self.speeches)
        if kind == "copy":
            heard = [e.move for e in known.events(*SPEECHES) if e.player not in known.roles]
            usual = [move for move in heard if move.verb != "report" and move.role != "seer"]
            return _like(usual[-1] if usual else Move("pass"), question, rng)
        if kind == "accuse":
            return Move("accuse", target)
        return _like(Move(kind, role="villager" if kind == "claim" else ""), question, rng)


def _like(speech: Move, question: Question, rng: random.Random) -> Move:
    """The same kind of speech, about any player."""
    return rng.choice([m for m in question.moves if (m.verb, m.role) == (speech.verb, speech.role)])


def _by_side(wolves: Script, village: Script) -> Script:
    def script(known: Knowledge, question: Question, rng: random.Random) -> Move:
        return (wolves if known.roles[known.me] == "werewolf" else village)(known, question, rng)

    return script


@functools.lru_cache(maxsize=1024)
def varied(seed: int) -> Script:
    """Amateurs of every style."""
    rng = random.Random(f"{seed} varied")
    return _by_side(WolfStyle.draw(rng), VillageStyle.draw(rng))


@functools.lru_cache(maxsize=1024)
def conformist(seed: int) -> Script:
    """The village has a password and suspects whoever lacks it. The wolves copy the table."""
    rng = random.Random(f"{seed} conformist")
    claim = Move("claim", role=rng.choice([role for role in ROLE_NAMES if role != "seer"]))
    password = rng.choice([Move("pass"), Move("pass"), Move("accuse"), Move("defend"), claim])
    village = replace(VillageStyle.draw(rng), password=password, believes="none")
    return _by_side(replace(WolfStyle.draw(rng), speeches=("copy",), lies=0), village)


@functools.lru_cache(maxsize=1024)
def silent(seed: int) -> Script:
    """Nobody speaks. The village suspects whoever does."""
    rng = random.Random(f"{seed} silent")
    village = replace(VillageStyle.draw(rng), password=Move("pass"), believes="none")
    return _by_side(replace(WolfStyle.draw(rng), speeches=("pass",), lies=0), village)


def amateur(seed: int) -> Script:
    """The bundled model's teacher. Each side is `scripted` or `varied`, with some random moves."""

    def script(known: Knowledge, question: Question, rng: random.Random) -> Move:
        draw = random.Random(f"{seed} amateur {known.roles[known.me] == 'werewolf'}")
        usual, share = draw.choice([scripted_move, varied(seed)]), draw.choice(CARELESSNESS)
        return (random_move if rng.random() < share else usual)(known, question, rng)

    return script
