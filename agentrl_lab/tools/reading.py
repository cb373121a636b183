"""Find the calls in what a real model writes, which is less tidy than `parse_tool_calls` asks."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentrl_lab.messages import after_thinking
from agentrl_lab.tools.calls import ToolCall, parse_tool_calls

OPENING, CLOSING = "<tool_call>", "</tool_call>"
SPACE = re.compile(r"\s*")
DECODER = json.JSONDecoder()


def read_calls(reply: str) -> list[ToolCall | None]:
    """As `parse_tool_calls`, with three differences.

    A call within `<think>` is only a draft. A tag within an argument's text is text. And
    `arguments` may be a string that holds the JSON object.
    """
    text, tidied, position = after_thinking(reply), [], 0
    for start, end, call in _well_formed(text):
        tidied += [text[position:start], str(call)]
        position = end
    return parse_tool_calls("".join(tidied) + text[position:])


def split_calls(reply: str) -> tuple[str, list[ToolCall]]:
    """A reply's words, and its well-formed calls. These are the calls that `read_calls` finds."""
    text = after_thinking(reply)
    if not (found := list(_well_formed(text))):
        return reply, []
    starts = [start for start, _, _ in found[1:]] + [len(text)]
    gaps = [text[end:start].strip() for (_, end, _), start in zip(found, starts, strict=True)]
    opening = reply[: len(reply) - len(text) + found[0][0]].rstrip()
    return "\n".join(filter(None, [opening, *gaps])), [call for _, _, call in found]


def json_at(text: str, position: int) -> tuple[Any, int]:
    """The JSON value that starts here, after any white space, and its end.

    None if there is none.
    """
    with suppress(ValueError, RecursionError):
        return DECODER.raw_decode(text, _past_space(text, position))
    return None, position


def as_call(name: Any, arguments: Any) -> ToolCall | None:
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return (
        ToolCall(name, arguments) if isinstance(name, str) and isinstance(arguments, dict) else None
    )


def _well_formed(text: str) -> Iterator[tuple[int, int, ToolCall]]:
    """Each call that is well formed, with its start and end."""
    position = 0
    while (start := text.find(OPENING, position)) >= 0:
        position = start + len(OPENING)
        if not text.startswith("{", _past_space(text, position)):
            continue
        fields, end = json_at(text, position)
        end = _past_space(text, end)
        if (
            fields
            and text.startswith(CLOSING, end)
            and (call := as_call(fields.get("name"), fields.get("arguments")))
        ):
            position = end + len(CLOSING)
            yield start, position, call


def _past_space(text: str, position: int) -> int:
    match = SPACE.match(text, position)
    return match.end() if match else position
