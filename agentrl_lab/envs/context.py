"""Keep a long episode within the context, by a window or by notes that the agent writes.

This wraps any environment. Each new context is a training sample of its own, so every reply is
trained under exactly the text that it was sampled from.
"""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from agentrl_lab.envs.protocol import Env, Reply, Turn
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.messages import Message, after_thinking
from agentrl_lab.utils.event_loop import settled
from agentrl_lab.utils.settings import Settings

Exchange = list[Message]  # one reply, and then the messages that answered it


class ContextSettings(Settings):
    window: int = Field(default=0, ge=0)
    """Above 0, the agent reads only the task and this many of the latest turns."""
    notes_every: int = Field(default=0, ge=0)
    """Above 0, the agent writes notes after reading this many turns, and they replace those turns.
    Writing them counts towards `rollout.max_turns`."""
    notes_prompt: str = "Write notes on what you still need."
    """The message that asks for them."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.window and self.notes_every:
            raise ValueError("choose window or notes_every, not both")
        return self

    @property
    def is_managed(self) -> bool:
        return bool(self.window or self.notes_every)


@exercise("v0_5")
def windowed(opening: list[Message], exchanges: list[Exchange], window: int) -> list[Message]:
    """The context of an agent that keeps its task and its latest turns.

    Args:
        opening: the messages before the first reply, which state the task. They always stay.
        exchanges: for each turn so far, a list of the agent's reply and all that answered it. One
            is kept whole or not at all, so that no tool result loses its call. Change no input.
        window: how many exchanges to keep, 1 or more. There may be fewer.

    Returns:
        One flat list of messages, in their order.
    """
    return [*opening, *(message for exchange in exchanges[-window:] for message in exchange)]


@exercise("v0_5")
def with_notes(opening: list[Message], notes: str, latest: Exchange) -> list[Message]:
    """The context after the agent has written notes: its task, the notes, and the latest exchange.

    Add "\\nNotes: " and the notes to the content of the opening's last message, and keep its other
    keys. A message of their own would put two user messages in a row, which some chat templates
    refuse.

    Args:
        opening: at least one message. Change neither the list nor its messages, or the next
            context would hold the old notes too.
        latest: the agent's last action and its result, which it has not read yet.
    """
    *earlier, last = opening
    return [*earlier, {**last, "content": f"{last['content']}\nNotes: {notes}"}, *latest]


class ManagedContext:
    """An environment with one seat, whose context is replaced before it grows too long."""

    def __init__(self, env: Env, settings: ContextSettings) -> None:
        self.env, self.settings = env, settings
        self.seat = ""
        self.opening: list[Message] = []
        self.exchanges: list[Exchange] = []
        self.held: Turn | None = None  # the turn that waits while notes are written
        # Looked up now, because the protocols for these methods do not see `__getattr__`.
        for name in "close", "on_limit":
            if hasattr(env, name):
                setattr(self, name, getattr(env, name))

    def __getattr__(self, name: str) -> Any:
        """A reward function may read the wrapped environment's state."""
        return getattr(self.env, name)

    # Neither is async, so that the wrapped plain methods still run outside the event loop.
    def reset(self) -> Awaitable[Turn]:
        return self._managed(self.env.reset(), None)

    def step(self, replies: Mapping[str, Reply]) -> Turn | Awaitable[Turn]:
        if not (held := self.held):
            return self._managed(self.env.step(replies), replies[self.seat].text)
        notes, latest = after_thinking(replies[self.seat].text).strip(), self.exchanges[-1]
        self.held, self.exchanges = None, [latest]
        context = with_notes(self.opening, notes, latest)
        return self._replaced(
            Turn(choices=held.choices, formats=held.formats, tools=held.tools), context
        )

    async def _managed(self, pending: Turn | Awaitable[Turn], reply: str | None) -> Turn:
        turn, settings = await settled(pending), self.settings
        if not (isinstance(turn, Turn) and turn.ask):
            return turn
        self.seat = self.seat or next(iter(turn.ask))
        if list(turn.ask) != [self.seat]:
            raise UserError("context.window and context.notes_every need a single seat.")
        messages = list(turn.ask[self.seat])
        if reply is None or turn.new_context:
            self.opening, self.exchanges = messages, []
            return turn
        self.exchanges.append([{"role": "assistant", "content": reply}, *messages])
        if 0 < settings.window < len(self.exchanges):
            return self._replaced(turn, windowed(self.opening, self.exchanges, settings.window))
        if 0 < settings.notes_every < len(self.exchanges):
            self.held = turn
            request: Message = {"role": "user", "content": settings.notes_prompt}
            return replace(turn, ask={self.seat: [request]}, choices={})
        return turn

    def _replaced(self, turn: Turn, context: Sequence[Message]) -> Turn:
        return replace(turn, ask={self.seat: context}, new_context=[self.seat])
