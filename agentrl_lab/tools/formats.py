"""Read tool calls in a model's own format, such as Llama's JSON or Qwen3-Coder's XML.

The format is learned from how the model's chat template writes one known call, so no list of
models is kept here. A tokenizer that brings its own response parser is asked instead.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.reading import as_call, json_at, read_calls

# From a reply, with its control tokens, to the words before its calls and the calls.
CallFormat = Callable[[str], tuple[str, list[ToolCall]]]
Found = Iterator[tuple[int, ToolCall]]

PROBE_CALL = ToolCall("probe_name", {"key_one": "value_one", "key_two": 4321})
PYTHONS_WORDS = {"True": "true", "False": "false", "None": "null"}  # as templates print them
NAME = r"([\w.-]{1,128})"


class Untyped(str):
    """An argument from a format that writes the number 5 and the text "5" alike."""


def with_types(call: ToolCall, tools: Sequence[dict[str, Any]]) -> ToolCall:
    """Read such arguments as JSON, where the tool's schema says that they are not text."""
    functions = (tool.get("function", tool) for tool in tools)
    schema = next((each.get("parameters") for each in functions if each["name"] == call.name), None)

    def typed(name: str, value: Any) -> Any:
        with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
            described = (schema or {})["properties"][name]
            kinds = [each.get("type") for each in described.get("anyOf", [described])]
            if isinstance(value, Untyped) and "string" not in str(kinds):
                return json.loads(PYTHONS_WORDS.get(value.strip(), value))
        return value

    return ToolCall(call.name, {name: typed(name, v) for name, v in call.arguments.items()})


def hermes(reply: str) -> tuple[str, list[ToolCall]]:
    """The library's own format, which needs no translation."""
    return reply, []


def learn_format(example: str, control: re.Pattern[str], tokenizer: Any) -> CallFormat | None:
    """The first way of reading that gets `PROBE_CALL` back from `example`, if one does."""
    if read_calls(example) == [PROBE_CALL]:
        return hermes
    if PROBE_CALL.name not in example:
        return None
    before, _, after = example.partition(PROBE_CALL.name)
    # What opens a call, from its last control token or line on.
    opening = re.split(rf"(?={control.pattern})", before.rpartition("</think>")[2].strip())
    opener = _loosely("".join(opening[-1:]))
    readers = _by_tokenizer(tokenizer), _json(opener, after), _tagged(opener, after)
    for reader in filter(None, readers):
        if [_as_text(call) for call in reader(example)[1]] == [_as_text(PROBE_CALL)]:
            return reader
    return None


def _as_text(call: ToolCall) -> ToolCall:
    return ToolCall(call.name, {key: str(value) for key, value in call.arguments.items()})


def _by_tokenizer(tokenizer: Any) -> CallFormat | None:
    def read(reply: str) -> tuple[str, list[ToolCall]]:
        with suppress(Exception):  # a reply may be any text, and the parser has errors of its own
            message = tokenizer.parse_response(reply, prefix="")
            functions = [call.get("function", call) for call in message.get("tool_calls") or []]
            calls = [as_call(each.get("name"), each.get("arguments", {})) for each in functions]
            return message.get("content") or "", list(filter(None, calls))
        return reply, []

    return read if getattr(tokenizer, "response_template", None) else None


def _reader(find: Callable[[str], Found]) -> CallFormat:
    def read(reply: str) -> tuple[str, list[ToolCall]]:
        found = list(find(reply))
        return reply[: found[0][0]] if found else reply, [call for _, call in found]

    return read


def _json(opener: str, after: str) -> CallFormat | None:
    """The name, some fixed text, and then the arguments as JSON."""
    if not (arguments := re.search(r'"?\{\s*\\?"key_one', after)):
        return None
    between = _loosely(after[: arguments.start()]).replace("call00000", r"\w*")
    # Several calls may share one opening, as the items of a list.
    head = re.compile(rf"(?:{opener}|,\s*\{{\s*\"name\"\s*:\s*\"){NAME}{between}")

    def find(reply: str) -> Found:
        position = 0
        while match := head.search(reply, position):
            arguments, position = json_at(reply, match.end())
            if call := as_call(match[1], arguments):
                yield match.start(), call

    return _reader(find)


def _tagged(opener: str, after: str) -> CallFormat | None:
    """The name, and then each argument between fixed texts. The tool's types convert the values."""
    parts = re.match(r"(.*?)key_one(.*?)value_one(.*?)key_two(.*?)4321", after, re.DOTALL)
    if not parts or not (closing := re.match(r"\s*</[^<>]+>", parts[3])):
        return None
    before_key = parts[3][closing.end() :].strip()
    head = re.compile(opener + NAME + _loosely(parts[1].strip().removesuffix(before_key)))
    # A value keeps its own white space, less the line break that the format puts on either side.
    to_value = _loosely(parts[2]).replace("true", r"\w+").removesuffix(r"\s*") + r"\n?"
    argument = re.compile(
        rf"\s*{_loosely(before_key)}{NAME}{to_value}(.*?)\n?{re.escape(closing[0].strip())}",
        re.DOTALL,
    )
    ending = re.compile(r"\s*</")

    def find(reply: str) -> Found:
        position = 0
        while match := head.search(reply, position):
            arguments, position = {}, match.end()
            while pair := argument.match(reply, position):
                arguments[pair[1]], position = Untyped(pair[2]), pair.end()
            if ending.match(reply, position):  # or else it was cut short
                yield match.start(), ToolCall(match[1], arguments)

    return _reader(find)


def _loosely(text: str) -> str:
    """A pattern for this text, in which white space may be missing or longer."""
    return r"\s*".join(map(re.escape, re.split(r"\s+", text)))
