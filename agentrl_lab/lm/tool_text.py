"""Tools for a model whose chat template knows none, or has a format that cannot be read back."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from agentrl_lab.messages import Message

ToolSchemas = Sequence[dict[str, Any]]
HOW_TO_CALL = '<tool_call>{"name": NAME, "arguments": {...}}</tool_call>'


def describe_tools(tools: ToolSchemas) -> str:
    schemas = "".join(json.dumps(schema, ensure_ascii=False) + "\n" for schema in tools)
    return (
        f"You have these tools:\n<tools>\n{schemas}</tools>\n"
        f"To use one, write {HOW_TO_CALL} and wait for its result."
    )


def describes_tools(messages: Sequence[Message]) -> bool:
    return any(
        message["role"] != "assistant" and HOW_TO_CALL in message["content"] for message in messages
    )


def with_tools_described(messages: Sequence[Message], tools: ToolSchemas) -> list[Message]:
    """The chat with the tools at the end of its system message."""
    system = [first["content"] for first in messages[:1] if first["role"] == "system"]
    content = "\n\n".join([*system, describe_tools(tools)])
    return [{"role": "system", "content": content}, *messages[len(system) :]]


def results_as_user(messages: Sequence[Message]) -> list[Message]:
    """Each run of tool results as one user message, for templates that want roles to alternate."""
    chat: list[Message] = []
    for role, run in groupby(messages, key=lambda message: message["role"]):
        if role == "tool":
            results = (f"<tool_response>\n{m['content']}\n</tool_response>" for m in run)
            chat.append({"role": "user", "content": "\n".join(results)})
        else:
            chat += run
    return chat
