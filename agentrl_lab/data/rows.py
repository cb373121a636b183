"""The rows that training sees, whatever the file they came from looked like."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.messages import Message


@dataclass(frozen=True)
class Conversation:
    """A chat to imitate in SFT.

    Attributes:
        messages: the whole chat, with at least one assistant message.
        source: where the row came from, such as "train.jsonl, line 12".
        tools: the schemas of the tools on offer.
    """

    messages: list[Message]
    source: str = ""
    tools: Sequence[dict[str, Any]] = ()

    @property
    def task(self) -> Task:
        """The chat up to its last reply, with that reply as the ground truth."""
        last = max(i for i, message in enumerate(self.messages) if message["role"] == "assistant")
        return _task(self.messages[:last], self.messages[last]["content"], self.source)


@dataclass(frozen=True)
class Preference:
    """Two replies to one prompt, of which a judge preferred the first.

    Attributes:
        prompt: the chat up to the reply.
        chosen: the better reply.
        rejected: the worse reply.
        source: where the row came from, such as "train.jsonl, line 12".
        tools: the schemas of the tools on offer.
    """

    prompt: list[Message]
    chosen: str
    rejected: str
    source: str = ""
    tools: Sequence[dict[str, Any]] = ()

    @property
    def task(self) -> Task:
        """The prompt alone."""
        return _task(self.prompt, "", self.source)

    @property
    def chats(self) -> list[list[Message]]:
        """The whole chat with the chosen reply, and with the rejected one."""
        replies = self.chosen, self.rejected
        return [[*self.prompt, {"role": "assistant", "content": reply}] for reply in replies]


def _task(prompt: list[Message], ground_truth: str, source: str) -> Task:
    return Task(prompt[-1]["content"] if prompt else "", ground_truth, source, tuple(prompt[:-1]))


Row = Task | Conversation | Preference


def as_json(row: Row, *, info: bool = False) -> dict[str, Any]:
    """The row as `agentrl-lab data` prints it, which is a layout that `read_rows` reads back."""
    tools = {"tools": list(row.tools)} if not isinstance(row, Task) and row.tools else {}
    if isinstance(row, Conversation):
        return {"messages": row.messages, **tools}
    if isinstance(row, Preference):
        return {"prompt": row.prompt, "chosen": row.chosen, "rejected": row.rejected, **tools}
    history = {"history": list(row.history)} if row.history else {}
    others = {"info": dict(row.info)} if info and row.info else {}
    return {"query": row.query, "ground_truth": row.ground_truth, **history, **others}
