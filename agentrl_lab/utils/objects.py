"""Python objects in a config: a function, a class, a tool or rows.

A config is stored as text, so it holds a name such as `python:my_reward#3f9a01c2` in the object's
place. The part after `#` is random, so that another object can never be taken for this one.
"""

import re
import secrets
from typing import Any

from agentrl_lab.errors import UserError

PREFIX = "python:"
NAME = re.compile(rf"{PREFIX}(\w*)#[0-9a-f]{{8}}")
_objects: dict[str, Any] = {}


def name_object(value: Any) -> str:
    for name, known in _objects.items():
        if known is value:
            return name
    label = getattr(value, "__name__", type(value).__name__)
    name = f"{PREFIX}{re.sub(r'[^A-Za-z0-9_]', '', label)}#{secrets.token_hex(4)}"
    _objects[name] = value
    return name


def is_object(name: str) -> bool:
    return name.startswith(PREFIX)


def is_here(name: str) -> bool:
    """Whether the object with this name was passed in this process."""
    return name in _objects


def find_object(name: str) -> Any:
    if name not in _objects:
        raise UserError(
            f"{readable(name)} was passed from Python, and exists only in that process. Pass it "
            "again among the overrides, or put it in a file and name that file."
        )
    return _objects[name]


def names_in(text: str) -> list[str]:
    return [match[0] for match in NAME.finditer(text)]


def readable(text: str) -> str:
    """`python:my_reward#3f9a01c2` -> `my_reward`, wherever it is in the text."""
    return NAME.sub(r"\1", text)
