"""The chat message, and what a reply must be like. Environments, data and models share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict


class Message(TypedDict):
    """One chat message. The role is `system`, `user`, `assistant` or `tool`.

    In a written chat, an assistant's message may have its reasoning apart from its content, and
    `loss: False` if it is to be read and not learned.
    """

    role: str
    content: str
    reasoning_content: NotRequired[str]
    loss: NotRequired[bool]


@dataclass(frozen=True)
class ReplyFormat:
    """What one reply must be like. With both `tools` and `schema`, it may be either.

    Attributes:
        tools: it is a call of one of these, given in OpenAI's form.
        parallel: or several such calls.
        schema: it is JSON that fits this schema.
        stops: it ends with the first of these texts that it writes.
    """

    tools: Sequence[dict[str, Any]] = ()
    parallel: bool = True
    schema: dict[str, Any] | None = None
    stops: Sequence[str] = ()


def after_thinking(reply: str) -> str:
    """A reply without its thinking, which comes first. It is empty if the thinking never ends.

    The opening `<think>` may be missing, since many chat templates write that themselves.
    """
    thought, closing, rest = reply.partition("</think>")
    if reply.lstrip().startswith("<think>"):
        return rest
    # Within a call that is still open, the tag is only part of an argument.
    is_quoted = thought.count("<tool_call>") > thought.count("</tool_call>")
    return rest if closing and not is_quoted else reply


def with_reasoning(message: Message) -> str:
    """A message's content, with any reasoning before it in tags."""
    thought = message.get("reasoning_content")
    return (
        f"<think>\n{thought}\n</think>\n\n{message['content']}" if thought else message["content"]
    )
