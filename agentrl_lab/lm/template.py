"""A chat template as a function from messages to text, with what it lacks made up for.

Templates differ in many ways and declare none of them. So each question, such as whether there is
a system role, is answered by rendering a small chat and looking at the result.
"""

import functools
import os
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.lm.tool_text import (
    ToolSchemas,
    describes_tools,
    results_as_user,
    with_tools_described,
)
from agentrl_lab.messages import Message, with_reasoning
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.formats import PROBE_CALL, CallFormat, learn_format
from agentrl_lab.tools.reading import split_calls

# For base models, which bring no template of their own.
PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}{{ '\\n\\n' }}{% endfor %}"
    "{{ 'Assistant:\\n' if add_generation_prompt }}"
)

MARK = uuid.uuid4().hex  # random, so that no text can imitate it
QUESTION: Message = {"role": "user", "content": "?"}
REPLY: Message = {"role": "assistant", "content": f"reply{MARK}"}
RESULT: Message = {"role": "tool", "content": f"result{MARK}"}
UNKNOWN_CALL: dict[str, Any] = {"id": "call00000", "function": {"name": "tool"}}
# What a model writes as part of its reply, even where the tokenizer has a control token for it.
WRITTEN_TAGS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
THOUGHT = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)


class Template:
    """Attributes:
    options: further arguments for the template, such as `enable_thinking`.
    control: matches the tokenizer's control tokens.
    """

    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self.tokenizer, self.options = tokenizer, dict(options)
        added = tokenizer.added_tokens_decoder
        self.control_ids = {token.content: i for i, token in added.items() if token.special}
        longest_first = sorted(self.control_ids, key=len, reverse=True)
        self.control = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def render(
        self, messages: Sequence[Message], tools: ToolSchemas = (), *, invite: bool = True
    ) -> str:
        """With `invite`, the text ends where the model starts to write."""
        uses_tools = tools or any(
            m["role"] == "tool" or "<tool_call>" in m["content"] for m in messages
        )
        if tools and not self.shows_tools:
            messages, tools = with_tools_described(messages, tools), ()
        if uses_tools and not self.has_tool_role:
            messages = results_as_user(messages)
        if messages and messages[0]["role"] == "system" and not self.has_system_role:
            messages = _without_system(messages)
        chat: list[dict[str, Any]] = [self._with_reasoning(message) for message in messages]
        # A prompt that spells out how to write a call is obeyed, whatever the template's own way.
        if uses_tools and self.call_format and not describes_tools(messages):
            chat = _with_structured_calls(chat)
        return self._apply(chat, tools, invite)

    @functools.cached_property
    def has_system_role(self) -> bool:
        return MARK in self._try([{"role": "system", "content": MARK}, QUESTION])

    @functools.cached_property
    def has_tool_role(self) -> bool:
        reply = _calling(PROBE_CALL) if self.call_format else REPLY
        return RESULT["content"] in self._try(_with_structured_calls([QUESTION, reply, RESULT]))

    @functools.cached_property
    def shows_tools(self) -> bool:
        """Whether it lists the tools, and has a way of calling them that can be read back."""
        function = {"name": f"f{MARK}", "description": "A tool."}
        function |= {"parameters": {"type": "object", "properties": {}}}  # type: ignore[dict-item]
        listed = MARK in self._try([QUESTION], [{"type": "function", "function": function}])
        return listed and bool(
            self.call_format or "<tool_call>" in str(self.tokenizer.chat_template)
        )

    @functools.cached_property
    def call_format(self) -> CallFormat | None:
        """How it writes a tool call, if it does, and in a way that can be read back."""
        return learn_format(self._written_call, self.control, self.tokenizer)

    @functools.cached_property
    def call_example(self) -> str | None:
        """`PROBE_CALL` as a whole reply, without thinking or the token that ends the turn."""
        text = self._written_call.rpartition("</think>")[2].strip()
        ends = [end.start() for end in self.control.finditer(text) if end[0] not in WRITTEN_TAGS]
        return text[: max(ends, default=None)].rstrip() if self.call_format else None

    @functools.cached_property
    def _written_call(self) -> str:
        chat = _with_structured_calls([QUESTION, _calling(PROBE_CALL)])
        written, plain = (self._try(each, invite=False) for each in (chat, [QUESTION, REPLY]))
        return written[len(shared_start(plain.partition(REPLY["content"])[0], written)) :]

    @functools.cached_property
    def _writes_reasoning(self) -> bool:
        thought = {"reasoning_content": f"thought{MARK}", "thinking": f"thought{MARK}"}
        return f"thought{MARK}" in self._try([QUESTION, {**REPLY, **thought}], invite=False)

    def _with_reasoning(self, message: Message) -> dict[str, Any]:
        """Reasoning goes where the template wants it: in a field, or in tags before the content."""
        content, thought = message["content"], message.get("reasoning_content")
        tagged = message["role"] == "assistant" and THOUGHT.match(content)
        if tagged and not thought and self._writes_reasoning:
            content, thought = content[tagged.end() :], tagged[1].strip()
        plain = {"role": message["role"], "content": content}
        if not thought:
            return plain
        if self._writes_reasoning:
            return plain | {"reasoning_content": thought, "thinking": thought}
        return plain | {"content": with_reasoning(message)}

    def _try(self, messages: Sequence[Any], tools: ToolSchemas = (), *, invite: bool = True) -> str:
        try:
            return self._apply(messages, tools, invite)
        except UserError:
            return ""

    def _apply(self, messages: Sequence[Any], tools: ToolSchemas, invite: bool) -> str:
        safe = [
            self._disguised(m, WRITTEN_TAGS if m["role"] == "assistant" else ()) for m in messages
        ]
        try:
            rendered = self.tokenizer.apply_chat_template(
                safe,
                tools=list(tools) or None,
                chat_template=None if self.tokenizer.chat_template else PLAIN_TEMPLATE,
                add_generation_prompt=invite,
                tokenize=False,
                **self.options,
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise UserError(f"The model's chat template refused the messages: {error}") from error
        return str(rendered)

    def _disguised(self, value: Any, kept: Sequence[str]) -> Any:
        """Text that spells a control token must stay text, so it passes the template as a code."""
        if isinstance(value, dict):
            return {key: self._disguised(item, kept) for key, item in value.items()}
        if isinstance(value, list):
            return [self._disguised(item, kept) for item in value]
        if not isinstance(value, str):
            return value
        return self.control.sub(
            lambda m: m[0] if m[0] in kept else f"{MARK}[{self.control_ids[m[0]]}]", value
        )


def shared_start(first: str, second: str) -> str:
    """What two texts both begin with, short of any tag in which they part."""
    shared = os.path.commonprefix([first, second])  # noqa: RUF071
    return shared if shared == first else re.sub(r"<[^<>]*\Z|\[[^\[\]]*\Z", "", shared)


def _calling(call: ToolCall) -> Message:
    return {"role": "assistant", "content": str(call)}


def _without_system(messages: Sequence[Message]) -> list[Message]:
    """The system message goes at the start of the first user message."""
    system, *rest = messages
    if rest and rest[0]["role"] == "user":
        return [{**rest[0], "content": f"{system['content']}\n\n{rest[0]['content']}"}, *rest[1:]]
    return [{"role": "user", "content": system["content"]}, *rest]


def _with_structured_calls(messages: Sequence[Any]) -> list[dict[str, Any]]:
    """Calls as OpenAI's `tool_calls`, for the template to write, and each result with its call."""
    chat, unanswered = [], list[dict[str, Any]]()
    for message in map(dict, messages):
        # A template has no place for words after the calls.
        ends_in_call = message["content"].rstrip().endswith("</tool_call>")
        is_call = ends_in_call and message["role"] == "assistant"
        text, calls = split_calls(message["content"]) if is_call else ("", [])
        if calls:
            # Mistral's template demands an id of nine characters.
            unanswered = [
                {"id": f"call{n:05d}", "type": "function", "function": vars(call)}
                for n, call in enumerate(calls)
            ]
            message |= {"content": text, "tool_calls": list(unanswered)}
        elif message["role"] == "tool":
            call = unanswered.pop(0) if unanswered else UNKNOWN_CALL
            message |= {"tool_call_id": call["id"], "name": call["function"]["name"]}
        chat.append(message)
    return chat
