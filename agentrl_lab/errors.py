"""The one exception that means "the input is wrong", as opposed to "the library is"."""

import difflib
from collections.abc import Iterable
from typing import Literal, get_args, get_origin, get_type_hints


class UserError(Exception):
    """A mistake that the user can mend. The command line prints it without a traceback."""


def require_positive(owner: object, *names: str) -> None:
    for name in names:
        if not (value := getattr(owner, name)) > 0:
            raise UserError(f"{name} must be above 0, not {value!r}.")


def require_choices(owner: object) -> None:
    """Of a dataclass: a slip in a field such as `Literal["a", "b"]` must not pass for `b`."""
    for name, kind in get_type_hints(type(owner)).items():
        if get_origin(kind) is Literal and (value := getattr(owner, name)) not in get_args(kind):
            raise UserError(f"{name} must be one of {get_args(kind)}, not {value!r}.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Name the nearest valid choice, or all of them when none is near."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
