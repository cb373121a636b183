"""Build a task, a conversation or a preference from the fields of one row.

The named layouts (Alpaca, ShareGPT, verl and so on) have no code of their own. They differ in
their column names, and in whether a cell holds text or a chat. Once every cell is read as a chat,
what is left is to join the pieces.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from agentrl_lab.data.accepted import accepted_answers
from agentrl_lab.data.choices import as_letters, read_options, with_options
from agentrl_lab.data.columns import ABSENT, CALLS, look_up, other_columns
from agentrl_lab.data.functions import holds_schemas, offers_tools
from agentrl_lab.data.records import Record, Tally
from agentrl_lab.data.rows import Conversation, Preference
from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import (
    as_history,
    as_messages,
    as_text,
    as_tools,
    is_blank,
    is_missing,
    unpack,
)
from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message, with_reasoning

FINAL_ANSWER = re.compile(r"####([^#\n]*|\s++[^#\n]+)\Z")  # how GSM8K ends a worked solution
BOX = re.compile(r"\\(?:boxed|fbox)(?![a-z])\s*")  # how MATH marks the answer within one
ONE_QUOTED_ITEM = re.compile(r"""\s*\[\s*(['"])[^'"]*\1\s*\]\s*""")  # a list, as a table stores it
DECIMAL_COMMA = re.compile(r"-?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+")
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[,.]\d{3}")
ANSWERS = ("ground_truth", "completion")


@dataclass(frozen=True)
class Fields:
    """One record, read through our field names."""

    record: Record
    columns: Mapping[str, str]
    tally: Tally
    letter: Any = None  # the answer of a multiple-choice row

    def get(self, field: str) -> Any:
        """The field's value, or None."""
        if self.letter is not None and field in ANSWERS:
            return self.letter
        value = look_up(self.record.values, self.columns[field]) if field in self.columns else None
        return None if value is ABSENT else value

    def require(self, field: str) -> Any:
        """The field's value, which may be empty but must be there."""
        if is_missing(value := self.get(field)):
            raise UserError(f"'{self.columns.get(field, field)}' is missing.")
        return value

    def note(self, event: str) -> None:
        """Count something that happened to this row."""
        self.tally.add(event, self.record.source)


def with_lettered_answers(rows: list[Fields]) -> list[Fields]:
    columns = rows[0].columns
    if not ("options" in columns and (field := next((f for f in ANSWERS if f in columns), None))):
        return rows
    letters = as_letters([(read_options(row.get("options")), row.get(field)) for row in rows])
    return [replace(row, letter=letter) for row, letter in zip(rows, letters, strict=True)]


def build_task(row: Fields) -> Task:
    """A prompt for RL, with its answer if it has one."""
    chat = opening(row, "query")
    answer = row.get("ground_truth")
    if chat and chat[-1]["role"] == "assistant":
        reply = chat.pop()["content"]
        if "ground_truth" not in row.columns:
            answer = reply
        elif reply.strip():
            row.note("read without the assistant message that ends the prompt")
    if not chat or is_blank(chat[-1]["content"]):
        raise UserError(f"'{row.columns['query']}' is empty.")
    if chat[-1]["role"] != "user":
        raise UserError(f"a prompt must end with a user message, not a {chat[-1]['role']} one.")
    history = tuple(complete(row, chat)[:-1])
    info = other_columns(row.record, row.columns)
    has_tools = offers_tools(info) or row.columns.get("ground_truth") in CALLS
    truth = (has_tools and listed_calls(row, answer)) or final_answer(row, answer)
    return Task(chat[-1]["content"], truth, row.record.source, history, info, row=row.record.values)


def build_conversation(row: Fields) -> Conversation | None:
    """A chat for SFT, or None if it has no reply to learn from."""
    chat = opening(row, "messages" if "messages" in row.columns else "prompt")
    if "messages" in row.columns and not chat:
        raise UserError(f"'{row.columns['messages']}' is missing or empty.")
    finished = "messages" in row.columns and chat[-1]["role"] == "assistant"
    taught = chat
    if "completion" in row.columns and not finished:
        taught = as_messages(row.require("completion"), "assistant")
        chat = join(row, chat, taught)
    if not has_spoken("assistant", taught):
        row.note("skipped because the reply is empty")
        return None
    if not has_spoken("assistant", [message for message in taught if message.get("loss", True)]):
        row.note("skipped because no reply is marked to be learned")
        return None
    return Conversation(complete(row, chat), row.record.source, as_tools(row.get("tools")))


def build_preference(row: Fields) -> Preference | None:
    """A prompt and two replies, or None if the pair does not compare two replies to one prompt."""
    sides = [as_messages(row.require(field), "assistant") for field in ("chosen", "rejected")]
    if not all(side and side[-1]["content"].strip() for side in sides):
        row.note("skipped because a reply is empty")
        return None
    if any(side[-1]["role"] != "assistant" for side in sides):
        raise UserError("chosen and rejected must each end with an assistant message.")
    (*shared, better), (*other, worse) = sides
    if shared != other:
        row.note("skipped because the two chats differ before their last message")
        return None
    chosen, rejected = with_reasoning(better), with_reasoning(worse)
    if chosen == rejected:
        row.note("skipped because chosen and rejected are the same")
        return None

    prompt = join(row, opening(row, "prompt"), shared)
    if not prompt and "prompt" not in row.columns:
        start = shared_start(chosen, rejected)
        prompt = as_messages(start.strip(), "user")
        chosen, rejected = chosen.removeprefix(start), rejected.removeprefix(start)
        row.note("given the words that chosen and rejected both start with as the prompt")
    return Preference(
        complete(row, prompt), chosen, rejected, row.record.source, as_tools(row.get("tools"))
    )


def opening(row: Fields, field: str) -> list[Message]:
    """The chat in a field, with any `context` and `input` joined to its last user message."""
    chat = as_messages(row.get(field), "user")
    for message in reversed(chat):
        if message["role"] == "user":
            parts = as_text(row.get("context")), message["content"], as_text(row.get("input"))
            message["content"] = "\n\n".join(part for part in parts if part.strip())
            if options := read_options(row.get("options")):
                message["content"] = with_options(message["content"], options)
            break
    return chat


def join(row: Fields, prompt: list[Message], rest: list[Message]) -> list[Message]:
    """A prompt and what follows it. Some data sets repeat the prompt at the start of the rest."""
    if not rest or rest[0]["role"] not in ("system", "user"):
        return prompt + rest
    system = [m for m in prompt if m["role"] == "system" and rest[0]["role"] != "system"]
    if any(message not in system + rest for message in prompt):
        row.note("read with the prompt inside the reply's chat, as the prompt column differs")
    return system + rest


def complete(row: Fields, chat: list[Message]) -> list[Message]:
    """The chat with the row's system prompt and earlier turns in front."""
    if not has_spoken("user", chat):
        raise UserError("the prompt is missing or empty.")
    chat = as_history(row.get("history")) + chat
    return [m for m in as_messages(row.get("system"), "system") if m not in chat] + chat


def has_spoken(role: str, chat: list[Message]) -> bool:
    """Whether the chat has a message from this role that is not empty."""
    return any(message["role"] == role and message["content"].strip() for message in chat)


def listed_calls(row: Fields, value: Any) -> str:
    """Expected calls as JSON, or as a chat has them. An empty list is an answer too: no call."""
    if is_blank(value) and row.columns.get("ground_truth") in CALLS:
        return "[]"
    if (calls := unpack(value)) == [] or (isinstance(calls, list | dict) and holds_schemas(calls)):
        return json.dumps(calls, ensure_ascii=False, default=str)
    return as_text(value).strip() if isinstance(value, str) and "<tool_call>" in value else ""


def final_answer(row: Fields, value: Any) -> str:
    """The answer as it was typed, less any working before `####` or around `\\boxed`."""
    if isinstance(value, str) and ONE_QUOTED_ITEM.fullmatch(value):
        value = unpack(value)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if is_blank(value):
        return ""
    if isinstance(value, list | dict):
        text = json.dumps(value, ensure_ascii=False, default=str)
        if accepted_answers(text) == (text,):
            row.note("given JSON text as the answer, which is a list or an object")
        return as_text(text) if accepted_answers(text) else ""
    text = as_text(value).strip()
    if marked := FINAL_ANSWER.search(text):
        return marked[1].strip()
    if found := boxed(text):
        if len(set(found)) > 1:
            row.note("given the last of several boxed answers")
        return found[-1]
    if row.record.decimal_comma and THOUSANDS.fullmatch(text):
        row.note(
            "left with an answer such as 1,234 or 1.234, read with a decimal point as in English"
        )
    elif row.record.decimal_comma and DECIMAL_COMMA.fullmatch(text):
        row.note("read with a decimal comma in the answer, as in 3,5 for 3.5")
        return text.replace(".", "").replace(",", ".")
    elif DECIMAL_COMMA.fullmatch(text) and not THOUSANDS.fullmatch(text):
        row.note("given an answer such as 3,5, which is read as two numbers. For one, write 3.5")
    return text


def boxed(text: str) -> list[str]:
    """The contents of each box that is closed."""
    found = []
    for box in list(BOX.finditer(text))[-20:]:
        rest, depth = text[box.end() :], 0
        if not rest.startswith("{"):  # as in $\boxed 8$
            found += re.findall(r"\A[^$\s]+", rest)
            continue
        for brace in re.finditer(r"(?<!\\)[{}]", rest):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                found.append(rest[1 : brace.start()].strip())
                break
    return list(filter(None, found))


def shared_start(chosen: str, rejected: str) -> str:
    """The whole words that both texts begin with, leaving some of each for its reply."""
    pairs = zip(chosen.rstrip()[:-1], rejected.rstrip()[:-1], strict=False)
    start = "".join(letter for letter, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    words = re.match(r".*[\s。？！]", start, re.DOTALL)  # Chinese has no spaces to cut at
    return words[0] if words else ""
