"""Settings that take a Python object in place of a name: a function, a class, tools or rows.

The config holds the object itself. Stored, it becomes a label such as `python:my_reward`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from agentrl_lab.errors import UserError

PREFIX = "python:"


def name_of(value: Any) -> Any:
    """Text as it is, and an object's label."""
    if isinstance(value, str | None):
        return value
    return PREFIX + re.sub(r"[^A-Za-z0-9_]", "", getattr(value, "__name__", type(value).__name__))


def readable(text: str) -> str:
    return re.sub(rf"(?<![\w/]){PREFIX}(?=\w)", "", text)


def refuse_label(name: object) -> None:
    """A label is all that another process has of an object."""
    if isinstance(name, str) and name.startswith(PREFIX):
        raise UserError(
            f"{readable(name)} was passed from Python, and exists only in that process. Pass it "
            "again among the overrides, or put it in a file and name that file."
        )


def _code(value: Any) -> Any:
    if not (isinstance(value, str) or callable(value)):
        raise ValueError("give a name, a Python file, or from Python a function")
    return value


def _rows(value: Any) -> Any:
    if isinstance(value, Mapping) or not isinstance(value, Iterable):
        raise ValueError("give a file or a name, or from Python a list of rows")
    return list(value) if isinstance(value, Iterator) else value


def _tools(value: Any) -> Any:
    if isinstance(value, str):
        return value
    listed = value if isinstance(value, list | tuple) else [value]
    return [str(each) if isinstance(each, Path) else each for each in listed]


def _tool_names(value: Any) -> str:
    return value if isinstance(value, str) else ",".join(map(name_of, value)) or "none"


Code = Annotated[str | Callable[..., Any], PlainValidator(_code), PlainSerializer(name_of)]
Rows = Annotated[Any, PlainValidator(_rows), PlainSerializer(name_of)]
Tools = Annotated[Any, PlainValidator(_tools), PlainSerializer(_tool_names)]
