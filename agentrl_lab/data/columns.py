"""Decide which of the user's columns holds each of our fields.

The choice is made once for the whole file. Made row by row, a row that lacks its `answer` would
quietly fall back on its `solution`.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any

from agentrl_lab.data.records import Record
from agentrl_lab.data.values import unpack
from agentrl_lab.errors import UserError, suggest

CHAT = ("messages", "conversations", "conversation")
QUESTION = ("query", "prompt", "question", "problem", "instruction", "input", "问题", "题目")
ANSWER = (
    *("ground_truth", "reward_model.ground_truth", "final_answer", "expected_answer"),
    *("answer", "result", "答案", "target", "label"),
)
REPLY = ("completion", "response", "output", "solution", "回答")

# Optional parts of a prompt. `context` goes before the question, and `input` after it.
AROUND = {
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "context": ("context", "body", "passage", "instruction"),
    "input": ("input",),
}

# For each kind of data: our fields, and the column names that each goes by, likeliest first.
# RL wants the short answer where a file has both, and SFT wants the worked one.
FIELDS = {
    "prompts": {"query": QUESTION + CHAT, "ground_truth": ANSWER + REPLY, **AROUND},
    "sft": {"messages": CHAT, "prompt": QUESTION, "completion": REPLY + ANSWER, **AROUND},
    "preferences": {
        "prompt": QUESTION + CHAT,
        "chosen": ("chosen", "chosen_response", "response_chosen"),
        "rejected": ("rejected", "rejected_response", "response_rejected"),
        **AROUND,
    },
}

ABSENT = object()  # None will not do: a column can be there and hold null


@functools.lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """The form in which names are compared, so that "Ground Truth" is `ground_truth`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def look_up(value: Any, path: str) -> Any:
    """What lies at a dotted path such as `reward_model.ground_truth` or `answers.0`, or ABSENT."""
    value = unpack(value)
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return ABSENT
    # The whole path is tried first, because a flattened table has dots in its column names.
    if path in value:
        return value[path]
    keys = [key for key in value if plain_name(str(key)) == plain_name(path)]
    if len(keys) > 1:
        raise UserError(f"'{keys[0]}' and '{keys[1]}' could both be '{path}'. Map the right one.")
    if keys:
        return value[keys[0]]
    head, dot, rest = path.partition(".")
    return look_up(look_up(value, head), rest) if dot else ABSENT


def column_list(records: list[Record]) -> list[str]:
    """Every top-level column that any row has, in the file's order."""
    return list(dict.fromkeys(str(key) for record in records for key in record.values))


def choose_columns(records: list[Record], kind: str, mapping: Mapping[str, str]) -> dict[str, str]:
    """The column for each field that the file has: the user's choice, or else a familiar name."""

    def exists(path: str) -> bool:
        return any(look_up(record.values, path) is not ABSENT for record in records)

    for field, path in mapping.items():
        if not exists(path):
            hint = suggest(path, column_list(records))
            raise UserError(f"there is no column '{path}' to read {field} from. {hint}")

    chosen = dict(mapping)
    # A user who names the prompt's column gets exactly that column, with nothing joined to it.
    closed = {"messages", "context", "input"} if {"query", "prompt"} & mapping.keys() else set()
    for field, names in FIELDS[kind].items():
        if field not in chosen and field not in closed:
            taken = set(map(plain_name, chosen.values()))
            free = (name for name in names if plain_name(name) not in taken)
            if found := next(filter(exists, free), None):
                chosen[field] = found

    needed = {
        "prompts": ["query"],
        "sft": [] if "messages" in chosen else ["prompt", "completion"],
        "preferences": ["chosen", "rejected"],
    }
    for field in needed[kind]:
        if field not in chosen:
            raise UserError(
                f"found no column for '{field}', which {kind} data needs. The columns are:"
                f" {', '.join(column_list(records)):.300}. Name the right one with"
                f" --column {field}=NAME, or data.columns in a config."
            )
    return chosen


def unused_columns(records: list[Record], chosen: Mapping[str, str]) -> list[str]:
    """The columns that no field reads. One of them may be a part of the question."""
    used = {plain_name(name) for path in chosen.values() for name in (path, path.split(".")[0])}
    return [name for name in column_list(records) if plain_name(name) not in used]


def other_columns(record: Record, chosen: Mapping[str, str]) -> dict[str, Any]:
    """A row's values that no field reads whole."""
    used = set(map(plain_name, chosen.values()))
    others = {key: v for key, v in record.values.items() if plain_name(str(key)) not in used}
    is_our_layout = {"query", "ground_truth"} <= record.values.keys() and list(others) == ["info"]
    return others["info"] if is_our_layout and isinstance(others["info"], dict) else others
