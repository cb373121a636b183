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


# The same two changes, as the start of a chat template, for servers that render chats themselves.
_AS_JINJA = r"""
{%- set new = namespace(chat=[], text="") -%}
{%- for message in messages -%}
  {%- set new.text = message.content or "" -%}
  {%- if message.role == "tool" -%}
    {%- set new.text = "<tool_response>\n" + new.text + "\n</tool_response>" -%}
    {%- if not loop.first and messages[loop.index0 - 1].role == "tool" -%}
      {%- set new.text = new.chat[-1].content + "\n" + new.text -%}
      {%- set new.chat = new.chat[:-1] -%}
    {%- endif -%}
  {%- endif -%}
  {%- for call in message.tool_calls or [] -%}
    {%- set given = call.function.arguments -%}
    {%- set new.text = new.text + '<tool_call>{"name": "' + call.function.name + '", "arguments": '
      + (given if given is string else given | tojson) + "}</tool_call>" -%}
  {%- endfor -%}
  {%- set role = "user" if message.role == "tool" else message.role -%}
  {%- set new.chat = new.chat + [{"role": role, "content": new.text}] -%}
{%- endfor -%}
{%- if tools -%}
  {%- set has_system = new.chat[0].role == "system" -%}
  {%- set new.text = (new.chat[0].content + "\n\n" if has_system else "") + BEFORE -%}
  {%- for tool in tools -%}{%- set new.text = new.text + (tool | tojson) + "\n" -%}{%- endfor -%}
  {%- set rest = new.chat[1:] if has_system else new.chat -%}
  {%- set new.chat = [{"role": "system", "content": new.text + AFTER}] + rest -%}
{%- endif -%}
{%- set messages = new.chat -%}
"""


def template_with_tools(template: str) -> str:
    """A chat template that knows no tools, made to show them as they are shown in training."""
    before, _, after = describe_tools([{}]).partition("{}\n")
    start = _AS_JINJA.replace("BEFORE", json.dumps(before)).replace("AFTER", json.dumps(after))
    return start.strip() + template
