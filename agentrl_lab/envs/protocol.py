"""What every environment looks like, from one question to a seven-player game.

An environment deals in text and knows nothing of tokens or models. It has seats, each with its own
private conversation. The seats that it asks are played by the policy, or by a frozen model from a
pool of opponents. Scripts, tools and users live inside the environment.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from agentrl_lab.data.tasks import Task
from agentrl_lab.messages import Message, ReplyFormat


@dataclass(frozen=True)
class Reply:
    """What a seat wrote.

    Attributes:
        text: without control tokens.
        n_tokens: how many tokens the model wrote.
        truncated: whether the token limit cut it short.
    """

    text: str
    n_tokens: int
    truncated: bool = False


@dataclass(frozen=True)
class Turn:
    """The environment's move.

    Attributes:
        ask: the seats that must reply now, each with the messages that are new to it.
            Asking nobody ends the episode.
        reward: what the replies just given earned for every seat.
        scores: figures to log, such as `accuracy`. They are added up over the episode. A score
            `x` that comes with `x/of` is reported as a ratio of the two.
        tools: the schemas to show a seat that is asked for the first time. A new context keeps
            them, unless it comes with others, or with None for no tools.
        choices: a seat's legal replies, where they can be listed.
        log: public and private events, each with `text` and `seen_by`, for the report to replay.
            docs/replays.md lists further keys.
        dropped: the episode failed through no fault of the policy. It is counted and not used.
        seat_rewards: what single seats earned on top of `reward`. A seat need not have just
            replied. Each is compared with the same seat in the group's other episodes.
        new_context: the asked seats that forget their conversation, and read only these messages.
        formats: what a seat's reply must be like, such as a tool call or JSON.
    """

    ask: Mapping[str, Sequence[Message]] = field(default_factory=dict)
    reward: float = 0.0
    scores: Mapping[str, float] = field(default_factory=dict)
    tools: Sequence[dict[str, Any]] | None = ()
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    log: Sequence[dict[str, Any]] = ()
    dropped: bool = False
    seat_rewards: Mapping[str, float] = field(default_factory=dict)
    new_context: Collection[str] = ()
    formats: Mapping[str, ReplyFormat] = field(default_factory=dict)


def unseen_event(text: str) -> dict[str, Any]:
    """An entry in the log for whoever reads the episode. No seat is told."""
    return {"text": text, "seen_by": []}


def dropped_turn(cause: str) -> Turn:
    """Drop the episode. The cause is logged, and no seat is told."""
    return Turn(dropped=True, log=[unseen_event(cause)])


@runtime_checkable
class Env(Protocol):
    """One episode of one task. Make a method async if it waits, so that episodes overlap.

    It may also have the members of `Closable`, `PaysAtLimit`, `HasSides` and `SeatsOpponents`.
    """

    def reset(self) -> Turn | Awaitable[Turn]:
        """Begin the episode."""
        ...

    def step(self, replies: Mapping[str, Reply]) -> Turn | Awaitable[Turn]:
        """Take one reply from every seat that was asked."""
        ...


Limit = Literal["turn_limit", "context_limit"]


@runtime_checkable
class PaysAtLimit(Protocol):
    def on_limit(self, limit: Limit) -> Turn | Awaitable[Turn | None] | None:
        """A limit has ended the episode. The result's rewards are added to the last turn's."""
        ...


@runtime_checkable
class Closable(Protocol):
    def close(self) -> Awaitable[None] | None:
        """Free what the episode holds. It is called once, however the episode ends."""
        ...


@runtime_checkable
class HasSides(Protocol):
    """A game that a pool of opponents can play. The side whose seats earn most has won.

    Attributes:
        sides: each side's seats, known before `reset`. The sides have the same names in every game.
    """

    sides: Mapping[str, Collection[str]]


@runtime_checkable
class SeatsOpponents(Protocol):
    def seat_opponent(self, side: str, name: str) -> bool:
        """Called before `reset`, for each side that the policy does not play.

        Return True if `name` is a script of the environment's, which then makes that side's moves
        itself. Return False for a frozen model, whose seats are asked like the policy's.
        """
        ...


@runtime_checkable
class HasResponse(Protocol):
    """Attributes:
    final_response: the text to reward, where that need not be the model's last reply.
    """

    final_response: str


MakeEnv = Callable[[Task], Env]


def with_ratios(scores: Mapping[str, float]) -> dict[str, float]:
    """Divide each `x` by its `x/of`, the chances that it had. With no chance it is left out."""
    chances = {name: scores.get(f"{name}/of", 1) for name in scores if not name.endswith("/of")}
    return {name: scores[name] / count for name, count in chances.items() if count}
