"""The `@exercise` mark: a function of the library that the learner writes too.

A marked function runs as written unless `stand_ins` holds a replacement under its name. The
course fills that table with the learner's code. The library itself never touches it.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

Params = ParamSpec("Params")
Result = TypeVar("Result")

stand_ins: dict[str, Callable[..., Any]] = {}
# Every exercise called since this was last cleared, and whose code ran: "yours" or "reference".
called: dict[str, str] = {}
# For a stand-in that the course can grade, a function that says whether it passes its tests.
passes: MutableMapping[Callable[..., Any], Callable[[], bool]] = WeakKeyDictionary()


def exercise(lab: str) -> Callable[[Callable[Params, Result]], Callable[Params, Result]]:
    """Mark a function as an exercise. `lab` is read from the source, to generate its stub."""

    def mark(reference: Callable[Params, Result]) -> Callable[Params, Result]:
        name = reference.__name__

        @functools.wraps(reference)
        def dispatch(*args: Params.args, **kwargs: Params.kwargs) -> Result:
            called[name] = "yours" if name in stand_ins else "reference"
            return stand_ins.get(name, reference)(*args, **kwargs)

        return dispatch

    return mark


@contextmanager
def recording() -> Iterator[dict[str, str]]:
    """Within the block, `called` holds only the block's own calls."""
    earlier = dict(called)
    called.clear()
    try:
        yield called
    finally:
        called.update(earlier | called)


def unchecked() -> list[str]:
    """The stand-ins in `called` that are not known to do what the library's own code does."""
    ran = {name: stand_ins[name] for name in called if name in stand_ins}
    return [
        name for name, function in ran.items() if not (function in passes and passes[function]())
    ]


def describe_code(calls: Mapping[str, str]) -> str:
    """Say whose code ran, given a record such as `called`."""
    yours = ", ".join(name for name, author in calls.items() if author == "yours")
    reference = ", ".join(name for name, author in calls.items() if author != "yours")
    return f"Your code: {yours or 'none'}. Reference code: {reference or 'none'}."
