"""Keep a long episode within the context, by a window or by notes that the agent writes.

This wraps any environment. Each new context is a training sample of its own, so every reply is
trained under exactly the text that it was sampled from.
"""

from collections.abc import Awaitable, Mapping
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
def next_context(
    opening: list[Message], exchanges: list[Exchange], notes: str | None, settings: ContextSettings
) -> tuple[str, list[Message]]:
    """Decide what the agent reads next. Return a kind of move, and one flat list of messages.

    The first rule that applies decides. A setting of 0 switches its rule off.

    1. The agent has just written `notes`: "replace" the context with the opening and the latest
       exchange. Add "\\nNotes: " and the notes to the content of the opening's last message, and
       keep its other keys. Some chat templates refuse two user messages in a row.
    2. There are more exchanges than `settings.window`: "replace" the context with the opening and
       that many of the latest exchanges.
    3. There are more exchanges than `settings.notes_every`: "ask" for notes, with one message,
       `{"role": "user", "content": settings.notes_prompt}`.
    4. Otherwise "append" the latest exchange, without the reply, which the context already holds.

    Args:
        opening: the messages before the first reply, which state the task. Change no input, or
            the next context would hold the old notes too.
        exchanges: at least one: all since the context began or was replaced by notes. Each is a
            list of the agent's reply and all that answered it. Writing notes is no exchange.
        notes: None unless they have just been written. They may be empty.
    """
    if notes is not None:
        *earlier, last = opening
        noted: Message = {**last, "content": f"{last['content']}\nNotes: {notes}"}
        return "replace", [*earlier, noted, *exchanges[-1]]
    if 0 < settings.window < len(exchanges):
        kept = exchanges[-settings.window :]
        return "replace", [*opening, *(message for exchange in kept for message in exchange)]
    if 0 < settings.notes_every < len(exchanges):
        return "ask", [{"role": "user", "content": settings.notes_prompt}]
    return "append", exchanges[-1][1:]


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
        notes = after_thinking(replies[self.seat].text).strip()
        self.held, self.exchanges = None, self.exchanges[-1:]
        return self._next(Turn(choices=held.choices, formats=held.formats, tools=held.tools), notes)

    async def _managed(self, pending: Turn | Awaitable[Turn], reply: str | None) -> Turn:
        turn = await settled(pending)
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
        return self._next(turn, notes=None)

    def _next(self, turn: Turn, notes: str | None) -> Turn:
        move, messages = next_context(self.opening, self.exchanges, notes, self.settings)
        if move == "ask":
            self.held = turn
            return replace(turn, ask={self.seat: messages}, choices={})
        replaced = [self.seat] if move == "replace" else []
        return replace(turn, ask={self.seat: messages}, new_context=replaced)
