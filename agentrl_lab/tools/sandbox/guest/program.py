"""Hold a model's program, and do with its objects what the tests ask.

Nothing here is trusted, since the program can rewrite it. It needs only the standard library, so
it also runs in a user's own sandbox.
"""

import base64
import builtins
import collections.abc
import datetime
import decimal
import fractions
import io
import numbers
import operator
import pickle
import sys
import types
from typing import Any

# Values of exactly these types are copied to the tests. Any other object stays here.
COPIED: set[type] = {
    *(type(None), bool, int, float, complex, str, bytes, bytearray, range, slice),
    *(tuple, list, dict, set, frozenset, decimal.Decimal, fractions.Fraction),
    *(collections.Counter, collections.OrderedDict, collections.defaultdict, collections.deque),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone),
}
# What an object is compared as, if it is one of these, such as a named tuple.
PLAIN: dict[type, type] = {
    numbers.Integral: int,
    numbers.Real: float,
    collections.abc.Mapping: dict,
    collections.abc.Set: set,
    **{kind: kind for kind in (str, bytes, tuple, list)},
}


class Discard(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


def new_module(name: str) -> types.ModuleType:
    """Dataclasses and pickle look a class's module up by name."""
    module = sys.modules[name] = types.ModuleType(name)
    return module


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def load(pieces: list[str], names: list[str]) -> dict[str, Any]:
    # Not `__main__`, so that a demonstration under `if __name__ == ...` is left out.
    defined = vars(new_module("solution"))
    for piece in pieces:
        exec(piece, defined)
    return {name: defined[name] for name in names if name in defined}


def plain(value: Any) -> Any:
    return next((to(value) for kind, to in PLAIN.items() if isinstance(value, kind)), None)


OPERATIONS: dict[str, Any] = vars(operator) | vars(builtins) | {"load": load, "plain": plain}
OPERATIONS["call"] = lambda function, keywords, *arguments: function(*arguments, **keywords)


class Program:
    def __init__(self) -> None:
        self.objects: dict[int, Any] = {}
        self.numbers: dict[int, int] = {}

    def answer(self, request: str) -> str:
        """Both are pickles in base 64. The arguments go back too, as the call left them."""

        class Reader(pickle.Unpickler):
            persistent_load = staticmethod(self.objects.__getitem__)

        file = io.BytesIO()
        try:
            operation, arguments = Reader(io.BytesIO(base64.b64decode(request))).load()
            Writer(file, self).dump((None, OPERATIONS[operation](*arguments), arguments))
        except BaseException as error:
            Writer(file := io.BytesIO(), self).dump((type(error), str(error), ()))
        return base64.b64encode(file.getvalue()).decode()


class Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, program: Program) -> None:
        super().__init__(file, protocol=4)
        self.program = program

    def persistent_id(self, value: Any) -> Any:
        """For an object that stays here: a number, and for a kind of error, what it is like."""
        is_class = isinstance(value, type)
        if type(value) in COPIED or (is_class and value in COPIED and value is not type(None)):
            return None
        # Counted, and not the address, which would differ in a replay.
        number = self.program.numbers.setdefault(id(value), len(self.program.numbers))
        self.program.objects[number] = value
        if is_class and issubclass(value, BaseException):
            base = next(kind for kind in value.__mro__ if kind.__module__ == "builtins")
            return number, value.__name__, base.__name__
        return number, "", ""


def replay(requests: list[str]) -> None:
    """For a sandbox that keeps nothing between runs: repeat every request, and answer the last."""
    output, sys.stdout, served = sys.stdout, Discard(), Program()
    print("\n" + [served.answer(request) for request in requests][-1], file=output, flush=True)
