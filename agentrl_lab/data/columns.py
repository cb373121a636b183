"""Decide which of the user's columns holds each of our fields.

The choice is made once for the whole file. Made row by row, a row that lacks its `answer` would
quietly fall back on its `solution`.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentrl_lab.data.choices import OPTION_NAME, read_options
from agentrl_lab.data.records import Record
from agentrl_lab.data.values import is_blank, unpack
from agentrl_lab.errors import UserError, suggest

CHAT = ("messages", "conversations", "conversation")
QUESTION = ("query", "prompt", "question", "problem", "instruction", "input", "问题", "题目")
ANSWER = (
    *("ground_truth", "reward_model.ground_truth", "final_answer", "expected_answer"),
    *("answer", "result", "答案", "target", "label"),
    *("answer_key", "answer_index", "correct_answer", "correct_option", "correct"),
    *("answers", "golden_answers", "标准答案", "正确答案", "参考答案"),
)
CALLS = ("calls", "tool_calls", "expected_calls")
TOOLS = ("tools", "functions", "function")
REPLY = ("completion", "response", "output", "solution", "回答")

# Optional parts of a prompt. `context` goes before the question, and the others after it.
AROUND = {
    "system": ("system", "system_prompt"),
    "history": ("history",),
    "context": ("context", "body", "passage", "instruction"),
    "input": ("input",),
    "options": ("options", "choices", "选项"),
}

# For each kind of data: our fields, and the column names that each goes by, likeliest first.
# RL wants the short answer where a file has both, and SFT wants the worked one.
FIELDS = {
    "prompts": {"query": (*QUESTION, *CHAT, "text"), "ground_truth": ANSWER + REPLY, **AROUND},
    "sft": {
        "messages": CHAT,
        "prompt": QUESTION,
        "completion": REPLY + ANSWER,
        "tools": TOOLS[:2],
        **AROUND,
    },
    "preferences": {
        "prompt": QUESTION + CHAT,
        "chosen": ("chosen", "chosen_response", "response_chosen"),
        "rejected": ("rejected", "rejected_response", "response_rejected"),
        "tools": TOOLS[:2],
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


def first_filled(values: Mapping[str, Any], *names: str) -> Any:
    """The value under the first of these names that has one, or None."""
    found = (look_up(dict(values), name) for name in names)
    return next((value for value in found if value is not ABSENT and not is_blank(value)), None)


def column_list(records: list[Record]) -> list[str]:
    """Every top-level column that any row has, in the file's order."""
    return list(dict.fromkeys(str(key) for record in records for key in record.values))


def choose_columns(records: list[Record], kind: str, mapping: Mapping[str, str]) -> dict[str, str]:
    """The column for each field that the file has: the user's choice, or else a familiar name."""

    one_of_each = {tuple(record.values): record for record in records}.values()  # by its columns

    def exists(path: str) -> bool:
        head = path.partition(".")[0]
        if all(look_up(r.values, name) is ABSENT for r in one_of_each for name in (path, head)):
            return False
        return any(look_up(record.values, path) is not ABSENT for record in records)

    def is_filled(path: str) -> bool:
        values = (look_up(record.values, path) for record in records)
        return any(value is not ABSENT and not is_blank(value) for value in values)

    def has_options(path: str) -> bool:
        return any(read_options(look_up(record.values, path)) for record in records)

    for field, path in mapping.items():
        if not exists(path):
            hint = suggest(path, column_list(records))
            raise UserError(f"there is no column '{path}' to read {field} from. {hint}")

    chosen = dict(mapping)
    if kind == "prompts" and any(map(exists, TOOLS)) and (calls := [*filter(exists, CALLS)]):
        chosen.setdefault("ground_truth", calls[0])
    # A user who names the prompt's column gets exactly that column, with nothing joined to it.
    closed = (
        {"messages", "context", "input", "options"}
        if {"query", "prompt"} & mapping.keys()
        else set()
    )
    for field, names in FIELDS[kind].items():
        if field not in chosen and field not in closed:
            taken = set(map(plain_name, chosen.values()))
            free = list(filter(exists, (name for name in names if plain_name(name) not in taken)))
            # A column that is empty in every row gives way to one that is not.
            likely = (
                filter(has_options, free)
                if field == "options"
                else [*filter(is_filled, free), *free]
            )
            if found := next(iter(likely), None):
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
    shown = OPTION_NAME.fullmatch if "options" in chosen else lambda name: None
    return [name for name in column_list(records) if not (plain_name(name) in used or shown(name))]


def other_columns(record: Record, chosen: Mapping[str, str]) -> dict[str, Any]:
    """A row's values that no field reads whole."""
    used = {plain_name(path) for field, path in chosen.items() if field != "options"}
    others = {key: v for key, v in record.values.items() if plain_name(str(key)) not in used}
    is_our_layout = {"query", "ground_truth"} <= record.values.keys() and list(others) == ["info"]
    return others["info"] if is_our_layout and isinstance(others["info"], dict) else others


def with_option_columns_joined(records: list[Record]) -> list[Record]:
    """Columns that each hold one option, such as A, B, C and D, also as one column `options`."""
    columns = column_list(records)
    named = {name: match[1].upper() for name in columns if (match := OPTION_NAME.fullmatch(name))}
    labels = "".join(sorted(named.values()))
    # Columns called `a` and `b` may well be a task's own numbers.
    is_enough = len(labels) >= 3 if any(len(name) == 1 for name in named) else len(labels) >= 2
    is_enough &= not any(len(name) == 1 and name.islower() for name in named)
    in_order = any(each.startswith(labels) for each in ("ABCDEFGHIJ", "123456789", "0123456789"))
    if "options" in columns or not (is_enough and in_order):
        return records
    return [replace(r, values=r.values | {"options": _options(r, named)}) for r in records]


def _options(record: Record, labels: Mapping[str, str]) -> dict[str, Any]:
    key = {name: label if label.isalpha() else f"option {label}" for name, label in labels.items()}
    return {key[name]: record.values.get(name) for name in labels}
