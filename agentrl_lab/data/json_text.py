"""JSON and JSON Lines. Both are read as a run of JSON values, so a misnamed file still works."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentrl_lab.data.limits import TOO_DEEP
from agentrl_lab.data.records import Record
from agentrl_lab.errors import UserError

WRAPPERS = ("data", "rows", "records", "examples", "items")  # as in {"data": [row, row]}
BETWEEN_VALUES = re.compile(r"[\s,]*")


class TypedFloat(float):
    """A number that prints as it was typed, so the answer 1.50 does not become 1.5.

    It is still a float, because a user's `convert` function may well compare scores.
    """

    def __init__(self, typed: str) -> None:
        self.typed = typed

    def __str__(self) -> str:
        return self.typed


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object. Left alone, `json` keeps the last of two values and says nothing."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values and values[key] != value:
            raise ValueError(f"the key '{key}' appears twice in one object")
        values[key] = value
    return values


# Not strict: a tab or a line break typed inside a string has only one possible meaning.
DECODER = json.JSONDecoder(parse_float=TypedFloat, object_pairs_hook=unique_keys, strict=False)


def json_records(text: str, name: str) -> list[Record]:
    """The rows of a file that holds one object after another, or one list of objects."""
    values = list(scan(text, name, 0, len(text)))
    rows = [(value, f"{name}, line {line}") for value, line in values]
    only = values[0][0] if len(values) == 1 else None
    if isinstance(only, list):
        # Parsed a second time, item by item, because `json` does not say where an item was.
        items = enumerate(scan(text, name, text.index("[") + 1, text.rindex("]")), start=1)
        rows = [(item, f"{name}, line {line}, item {number}") for number, (item, line) in items]
    elif is_by_column(only):
        rows = [(item, f"{name}, row {n}") for n, item in enumerate(by_row(only), start=1)]
    elif (wrapped := wrapped_rows(only)) is not None:
        rows = [(item, f"{name}, item {number}") for number, item in enumerate(wrapped, start=1)]
    for value, source in rows:
        if not isinstance(value, dict):
            raise UserError(
                f'{source}: a row must be an object such as {{"question": ...}},'
                f" but this is {json.dumps(value)[:40]}."
            )
    return [Record(value, source) for value, source in rows]


def is_by_column(value: Any) -> bool:
    """Whether this is pandas' default `to_json()`: for each column, the value by the row's
    number."""
    columns = list(value.values()) if isinstance(value, dict) else []
    return bool(columns) and all(
        isinstance(column, dict)
        and column
        and column.keys() == columns[0].keys()
        and all(map(str.isdecimal, column))
        for column in columns
    )


def by_row(columns: Any) -> list[dict[str, Any]]:
    numbers = next(iter(columns.values()))
    return [{name: column[number] for name, column in columns.items()} for number in numbers]


def wrapped_rows(value: Any) -> list[Any] | None:
    """The list of rows inside an object that only wraps them."""
    if isinstance(value, dict):
        for key in WRAPPERS:
            rows = value.get(key)
            if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
                return rows
    return None


def scan(text: str, name: str, position: int, stop: int) -> Iterator[tuple[Any, int]]:
    """Each JSON value between two offsets, with the line that it starts on."""
    line, counted = 1, 0
    while True:
        gap = BETWEEN_VALUES.match(text, position)
        start = gap.end() if gap else position
        if start >= stop:
            return
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A row that is cut short is only noticed on the next line, so name both.
            near = text[max(start, error.pos - 20) : error.pos + 20]
            raise UserError(
                f"{name}, line {line}: the JSON that starts here is not valid, near {near!r}:"
                f" {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}."
            ) from error
        except RecursionError as error:
            raise UserError(f"{name}, line {line}: {TOO_DEEP}.") from error
        except ValueError as error:
            raise UserError(f"{name}, line {line}: {error}.") from error
        yield value, line
