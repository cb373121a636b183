"""From an OpenAI request to our messages, and from a reply to OpenAI's response."""

import json
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from agentrl_lab.data.values import as_chat, as_tools
from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message, ReplyFormat
from agentrl_lab.tools.reading import split_calls


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class NamedTool(BaseModel):
    function: dict[str, Any]


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] = {}


class ChatRequest(BaseModel):
    """Unknown keys are ignored. A known one that cannot be obeyed is refused."""

    model_config = ConfigDict(allow_inf_nan=False)

    model: str = ""
    messages: list[Any] = Field(min_length=1)
    tools: list[Any] | None = None
    tool_choice: Literal["auto", "none", "required"] | NamedTool | None = None
    parallel_tool_calls: bool | None = None
    temperature: float | None = Field(default=None, ge=0, le=100)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    stop: str | list[str] | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    response_format: ResponseFormat | None = None
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    return_token_ids: bool | None = False  # as in vLLM

    @field_validator("messages")
    @classmethod
    def _as_ours(cls, messages: list[Any]) -> list[Message]:
        try:
            return as_chat([_as_readable(message) for message in messages])
        except UserError as error:
            raise ValueError(str(error)) from error

    @field_validator("tools")
    @classmethod
    def _as_schemas(cls, tools: list[Any] | None) -> list[dict[str, Any]]:
        try:
            return list(as_tools(tools))
        except UserError as error:
            raise ValueError(str(error)) from error

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return [] if self.tool_choice == "none" else self.tools or []

    @property
    def reply_format(self) -> ReplyFormat:
        choice, form = self.tool_choice, self.response_format
        tools, schema, parallel = self.schemas, None, self.parallel_tool_calls is not False
        if isinstance(choice, NamedTool):
            tools = [t for t in tools if t["function"]["name"] == choice.function.get("name")]
            parallel = False
        elif choice != "required" and form and form.type != "text":
            schema = form.json_schema.get("schema") or {"type": "object"}
        elif choice != "required":
            tools = []
        return ReplyFormat(tools, parallel, schema, self.stops)

    @model_validator(mode="after")
    def _can_be_obeyed(self) -> Self:
        wanted = self.reply_format
        if self.tool_choice not in ("auto", "none", None) and not wanted.tools:
            raise ValueError("tool_choice asks for a tool that is not among `tools`")
        if not isinstance(wanted.schema, dict | None):
            raise ValueError("response_format needs a JSON schema, which is an object")
        return self

    @property
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or []))

    def until_stop(self, text: str) -> str:
        return text[: min((text.index(s) for s in self.stops if s in text), default=len(text))]


def _as_readable(message: Any) -> Any:
    """Clients send an empty reply back as null, and a broken call as the model wrote it."""
    if not (isinstance(message, dict) and message.get("role") == "assistant"):
        return message
    message = {**message, "content": message.get("content") or ""}
    try:
        as_chat([message])
    except UserError:
        with suppress(TypeError, LookupError, AttributeError):
            message["content"] += "".join(map(_as_written, message["tool_calls"]))
            del message["tool_calls"]
    return message


def _as_written(call: dict[str, Any]) -> str:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    return f'<tool_call>{{"name": {_as_json(name)}, "arguments": {arguments}}}</tool_call>'


def _as_json(value: Any) -> str:
    """In its own characters. Half of one, which JSON can spell, stays spelled."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Progress:
    """A reply so far. `finish` is None while it is being written."""

    text: str
    finish: Literal["stop", "length"] | None
    prompt_ids: list[int] = field(default_factory=list)
    reply_ids: list[int] = field(default_factory=list)


def openai_message(text: str, *, may_call: bool = True) -> dict[str, Any]:
    """A reply whose calls are malformed stays text, so that the client sees what was written."""
    words, calls = split_calls(text) if may_call else (text, [])
    if not calls:
        return {"role": "assistant", "content": text}
    listed = [
        {
            "id": f"call_{secrets.token_hex(12)}",
            "type": "function",
            "function": {"name": call.name, "arguments": _as_json(call.arguments)},
        }
        for call in calls
    ]
    return {"role": "assistant", "content": words or None, "tool_calls": listed}


def openai_chat(messages: Sequence[Message], *, may_call: bool) -> list[dict[str, Any]]:
    """For another server. A result with no call to answer can only be sent as the user's words."""
    chat: list[dict[str, Any]] = []
    ids: list[str] = []
    for number, message in enumerate(messages):
        role, text = message["role"], message["content"]
        if role == "assistant":
            results = takewhile(lambda later: later["role"] == "tool", messages[number + 1 :])
            is_answered = len(split_calls(text)[1]) == len(list(results))
            chat.append(openai_message(text, may_call=may_call and is_answered))
            ids = [call["id"] for call in chat[-1].get("tool_calls", [])]
        elif role == "tool" and ids:
            chat.append({"role": role, "tool_call_id": ids.pop(0), "content": text})
        elif role == "tool":
            chat.append({"role": "user", "content": f"<tool_response>\n{text}\n</tool_response>"})
        else:
            chat.append({"role": role, "content": text})
    return chat


def openai_options(tools: Sequence[dict[str, Any]], wanted: ReplyFormat) -> dict[str, Any]:
    """The arguments that ask another server for such a reply."""
    options: dict[str, Any] = {"tools": list(wanted.tools or tools), "stop": list(wanted.stops)}
    if wanted.schema is not None:
        schema = {"name": "reply", "schema": wanted.schema}
        options["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif wanted.tools:
        options["tool_choice"] = "required"
    return {name: value for name, value in options.items() if value}


def reply_text(message: dict[str, Any]) -> str:
    """Another server's reply, with its calls in our format. Raises ValueError if it is none."""
    whole = json.loads(json.dumps(message, ensure_ascii=False).encode(errors="replace"))
    try:
        return as_chat([_as_readable(whole | {"role": "assistant"})])[0]["content"]
    except UserError as error:
        raise ValueError(f"The endpoint's reply cannot be read: {error}") from error


class ChatAnswer:
    """The JSON for one request: whole, or as the chunks of a stream."""

    def __init__(self, request: ChatRequest) -> None:
        self.request, self.sent, self.has_begun = request, "", False
        self.head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        self.head |= {"model": request.model}

    def whole(self, reply: Progress) -> dict[str, Any]:
        message = openai_message(reply.text, may_call=bool(self.request.schemas))
        finish = "tool_calls" if "tool_calls" in message else reply.finish
        choice = {"index": 0, "message": message, "finish_reason": finish}
        read, written = len(reply.prompt_ids), len(reply.reply_ids)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        body = self.head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        if self.request.return_token_ids:
            choice["token_ids"], body["prompt_token_ids"] = reply.reply_ids, reply.prompt_ids
        return body

    def chunks(self, reply: Progress) -> list[dict[str, Any]]:
        """What can be sent now. With tools that is nothing until the end, when calls are known."""
        if not reply.finish:
            # The last characters may yet turn out to be part of a stop text or of a character.
            held = max(map(len, self.request.stops), default=0)
            safe = reply.text[: max(0, len(reply.text) - held)].rstrip("\ufffd")
            if self.request.schemas or len(safe) <= len(self.sent):
                return []
            return [self._chunk({"content": self._unsent(safe)})]
        whole = self.whole(reply)
        (choice,) = whole["choices"]
        delta: dict[str, Any] = {"content": self._unsent(choice["message"]["content"] or "")}
        if calls := choice["message"].get("tool_calls"):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(calls)]
        chunks = [self._chunk(delta), self._chunk({}, choice["finish_reason"])]
        if (options := self.request.stream_options) and options.include_usage:
            chunks.append(self._chunk({}) | {"choices": [], "usage": whole["usage"]})
        return chunks

    def _unsent(self, text: str) -> str:
        new, self.sent = text[len(self.sent) :], text
        return new

    def _chunk(self, delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        # Clients join the texts of all deltas, so the role is in the first alone.
        role, self.has_begun = {} if self.has_begun else {"role": "assistant"}, True
        choice = {"index": 0, "delta": role | delta, "finish_reason": finish}
        return self.head | {"object": "chat.completion.chunk", "choices": [choice]}
