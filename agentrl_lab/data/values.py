"""From the value in one cell to text or to chat messages."""

import ast
import contextlib
import math
import re
from collections.abc import Sequence
from typing import Any

from agentrl_lab.data.json_text import DECODER
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.messages import Message
from agentrl_lab.tools.calls import ToolCall

ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "bot": "assistant",
    "function_call": "assistant",
    "tool_call": "assistant",
    "tool_response": "tool",
    "function": "tool",
    "observation": "tool",
}
REASONING = ("reasoning_content", "reasoning", "thinking")
LEARNED = ("loss", "weight", "train")  # each can switch learning off for one message
CHAT_IN_A_CELL = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")  # Anthropic's HH-RLHF transcripts
HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def is_missing(value: Any) -> bool:
    """Whether there is no value at all. pandas writes that as NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: Any) -> bool:
    """Whether the value is missing or empty. The number 0 is neither."""
    return is_missing(value) or value in ([], {}) or (isinstance(value, str) and not value.strip())


def as_text(value: Any) -> str:
    """A single value as it was typed."""
    if is_missing(value):
        return ""
    if isinstance(value, list | tuple | dict | bytes):
        raise UserError(f"expected text, but found {value!r:.60}.")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # JSON allows these, but a tokenizer would stop at one in the middle of training.
    if half := HALF_A_CHARACTER.search(text):
        raise UserError(f"the text holds half of a character, {half[0]!a}. Remove it.")
    return text


def unpack(value: Any) -> Any:
    """The list or object that a table holds as text, in JSON or as pandas writes it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (DECODER.decode, ast.literal_eval):  # literals only: nothing is executed
            # Python's parser reports text that is nested too deeply as a MemoryError.
            with contextlib.suppress(
                ValueError, SyntaxError, TypeError, RecursionError, MemoryError
            ):
                return parse(value.strip())
    return value


def as_messages(value: Any, role: str) -> list[Message]:
    """The chat in a cell. Plain text counts as one message from `role`, and a blank as none."""
    if isinstance(value, str) and CHAT_IN_A_CELL.match(value):
        value = unpack(value)
        if isinstance(value, str):
            raise UserError(f"this list of messages is not valid JSON: {value:.60}")
    if is_blank(value):
        return []
    if isinstance(value, list | tuple):
        return as_chat(value)
    if isinstance(value, dict):
        return [as_message(value)]
    text = as_text(value)
    return split_transcript(text) or [Message(role=role, content=text)]


def as_chat(items: Sequence[Any]) -> list[Message]:
    """Results come in the order of their calls, since a model can tell them apart by no other."""
    chat: list[Message] = []
    places: list[tuple[int, int]] = []
    ids: list[Any] = []
    for number, item in enumerate(items):
        message = as_message(item)
        # ms-swift gives each call a message of its own, though it is part of the reply before it.
        if item.get("role") == "tool_call" and chat and chat[-1]["role"] == "assistant":
            chat[-1]["content"] += message["content"]
            continue
        if message["role"] == "tool" and chat:
            asked = item.get("tool_call_id")
            places.append(
                (places[-1][0], ids.index(asked) + 1 if asked and asked in ids else 2**31)
            )
        else:
            calls = unpack(item.get("tool_calls"))
            ids = [call.get("id") for call in calls] if isinstance(calls, list) else []
            places.append((number, 0))
        chat.append(message)
    return [chat[n] for n in sorted(range(len(chat)), key=places.__getitem__)]


def as_history(value: Any) -> list[Message]:
    """Earlier turns, as messages or as Alpaca's [question, reply] pairs."""
    turns = unpack(value)
    if isinstance(turns, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in turns):
        return [
            Message(role=role, content=as_text(text))
            for pair in turns
            for role, text in zip(("user", "assistant"), pair, strict=True)
        ]
    return as_messages(turns, "user")


def as_message(item: Any) -> Message:
    """One message, in OpenAI's spelling (role, content) or ShareGPT's (from, value)."""
    fields = {str(key).lower(): item[key] for key in item} if isinstance(item, dict) else {}
    calls = tool_call_texts(fields.get("tool_calls") or fields.get("function_call") or [])
    speaker = fields.get("role", fields.get("from"))
    content = fields.get("content", fields.get("value"))
    content = "" if calls and content is None else content
    if speaker is None or content is None:
        raise UserError(f"a message needs 'role' and 'content', but found {item!r:.60}.")
    role = str(speaker).strip().lower()
    if role not in ROLES:
        raise UserError(f"unknown role '{speaker}'. {suggest(role, ROLES)}")
    if role in ("function_call", "tool_call"):  # a turn that holds only the JSON of its calls
        thought, closing, written = (
            as_text(content).rpartition("</think>")
            if isinstance(content, str)
            else ("", "", content)
        )
        content, calls = thought + closing, tool_call_texts(written)
    parts = map(text_part, content) if isinstance(content, list) else [content]
    message = Message(role=ROLES[role], content="".join([*map(as_text, parts), *calls]))
    if message["role"] == "assistant":
        if reasoning := next(filter(None, map(fields.get, REASONING)), None):
            message["reasoning_content"] = as_text(reasoning)
        if any(str(fields.get(key)).lower() in ("false", "0", "0.0") for key in LEARNED):
            message["loss"] = False
    return message


def as_tools(value: Any) -> tuple[dict[str, Any], ...]:
    """Tools' schemas in OpenAI's form, from that or from a list of bare functions."""
    listed = [] if is_blank(value) else unpack(value)
    schemas = []
    for tool in map(unpack, listed if isinstance(listed, list) else [listed]):
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise UserError(f"a tool needs a schema with a name, but found {tool!r:.60}.")
        unpacked = {key: unpack(v) if key == "parameters" else v for key, v in function.items()}
        schemas.append({"type": "function", "function": unpacked})
    return tuple(schemas)


def tool_call_texts(value: Any) -> list[str]:
    calls = unpack(value)
    return [tool_call_text(call) for call in (calls if isinstance(calls, list) else [calls])]


def tool_call_text(call: Any) -> str:
    """A call in OpenAI's structured form, as a model writes it."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if isinstance(function, dict):
        name, arguments = function.get("name"), unpack(function.get("arguments") or {})
        if isinstance(name, str) and isinstance(arguments, dict):
            return as_text(str(ToolCall(name, arguments)))
    raise UserError(f"a tool call needs a name and an object of arguments, but found {call!r:.60}.")


def text_part(part: Any) -> Any:
    """The text in one part of a message such as [{"type": "text", "text": ...}]."""
    if not isinstance(part, dict) or part.get("text") is None:
        raise UserError(f"only text can be read, but a message holds {part!r:.60}.")
    return part["text"]


def split_transcript(text: str) -> list[Message]:
    """The turns of "Human: ... Assistant: ...", or none if the text is not such a transcript."""
    before, *pieces = SPEAKER.split(text)
    speakers, contents = pieces[::2], pieces[1::2]
    if before or speakers[:1] != ["Human"] or "Assistant" not in speakers:
        return []
    return [
        Message(role=ROLES[speaker.lower()], content=content)
        for speaker, content in zip(speakers, contents, strict=True)
    ]
