"""A seat's events, sorted into what a scripted player asks about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from agentrl_lab.tasks.werewolf.rules import SEATS, Event


@dataclass(frozen=True)
class Knowledge:
    """Made from one seat's view alone, so a scripted player can know no more than a model."""

    me: str
    view: Sequence[Event]

    def events(self, *kinds: str, today: bool = False) -> list[Event]:
        since = self.view[-1].round if today else 0
        return [event for event in self.view if event.kind in kinds and event.round >= since]

    def speeches(self, *verbs: str, today: bool = False) -> list[Event]:
        return [e for e in self.events("speak", "last_words", today=today) if e.move.verb in verbs]

    @cached_property
    def roles(self) -> dict[str, str]:
        """Those known for certain: one's own, a partner's, and a seer's checks."""
        dealt = {event.player: event.detail for event in self.events("role")}
        return dealt | {event.move.target: event.detail for event in self.events("checked")}

    @cached_property
    def others(self) -> list[str]:
        """The other living players."""
        gone = {self.me, *(event.player for event in self.events("died", "out"))}
        return [seat for seat in SEATS if seat not in gone]

    @cached_property
    def seer_claims(self) -> list[str]:
        """All who have said that they are the seer or reported a check, the earliest first."""
        spoken = self.speeches("claim", "report")
        claims = (e.player for e in spoken if e.move.verb == "report" or e.move.role == "seer")
        return list(dict.fromkeys(claims))

    def reports(self, speaker: str) -> dict[str, str]:
        """The roles that a player has said they found."""
        return {e.move.target: e.move.role for e in self.speeches("report") if e.player == speaker}

    def has_lied(self, claimant: str) -> bool:
        """Whether a claim to be the seer is at odds with what this seat knows for certain."""
        roles = self.roles
        wrong = any(roles.get(seat, role) != role for seat, role in self.reports(claimant).items())
        return claimant != self.me and (wrong or roles[self.me] == "seer")
