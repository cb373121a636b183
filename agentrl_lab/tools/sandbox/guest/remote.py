"""The program's objects, as the tests see them from their own interpreter.

Plain values arrive as copies, and any other object as a `Remote`. Comparing one with a value of the
tests' happens here. So the program never sees an expected value, and cannot claim to equal it.
"""

import base64
import builtins
import collections
import contextlib
import functools
import io
import operator
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
from program import COPIED

ALLOWED = {(kind.__module__, kind.__name__): kind for kind in COPIED}
CONTAINERS = list, dict, set, bytearray, collections.deque


class Stopped(BaseException):
    """The program broke a limit, or tried to end. No test may catch that as an expected error."""


class Link:
    def __init__(self, ask: Callable[[str], str]) -> None:
        self.ask, self.stopped = ask, ""
        self.objects: dict[int, Any] = {}

    def do(self, operation: str, *arguments: Any) -> Any:
        """Apply a built-in or an operator, by its name, in the program's interpreter."""
        Writer(file := io.BytesIO(), protocol=4).dump((operation, arguments))
        answer = self.ask(base64.b64encode(file.getvalue()).decode())
        try:
            error, result, changed = Reader(answer, self).load()
        except Exception:
            is_cause = answer.startswith("!")
            raise self.stop(answer[1:] if is_cause else "The program gave no result.") from None
        if error is not None:
            raise self._as_raised(error, result, operation)
        if operation == "call":
            pairs = zip(arguments[2:], changed[2:], strict=True)
            for ours, theirs in [*pairs, *((v, changed[1][k]) for k, v in arguments[1].items())]:
                self._copy_back(ours, theirs)
                result = ours if result is theirs else result
        return result

    def stop(self, cause: str) -> Stopped:
        self.stopped = self.stopped or cause
        return Stopped(cause)

    def _as_raised(self, error: Any, text: str, operation: str) -> BaseException:
        if not (type(error) is type and issubclass(error, Exception)):
            return self.stop(f"{error.__name__}: {text}".removesuffix(": "))
        if issubclass(error, StopIteration) and operation != "next":
            return RuntimeError("StopIteration")  # which would end a test's loop as if all was well
        raised = error.__new__(error, text)
        raised.as_text = f"{error.__name__}: {text}".removesuffix(": ")  # type: ignore[attr-defined]
        return raised

    def _copy_back(self, ours: Any, theirs: Any) -> None:
        """A function may change its argument in place."""
        if isinstance(ours, CONTAINERS) and type(theirs) is type(ours):
            ours.clear()
            getattr(ours, "update" if isinstance(ours, dict | set) else "extend")(theirs)
        elif type(ours).__module__ == "__main__" and hasattr(ours, "__dict__"):
            vars(ours).update(self.do("vars", theirs))


class Writer(cloudpickle.Pickler):
    """It can also send a test's own functions and classes."""

    def persistent_id(self, value: Any) -> int | None:
        return value._number if type(value) is Remote else None


class Reader(pickle.Unpickler):
    """It can make plain values and nothing else, whatever the program sends."""

    def __init__(self, answer: str, link: Link) -> None:
        super().__init__(io.BytesIO(base64.b64decode(answer, validate=True)))
        self.link = link

    def find_class(self, module: str, name: str) -> Any:
        kind = ALLOWED[module, name]
        # A pickle can set attributes, so it never gets a class that has changeable ones.
        return kind if module == "builtins" else functools.partial(kind)

    def persistent_load(self, sent: tuple[int, str, str]) -> Any:
        number, name, base_name = sent
        if number not in self.link.objects:
            base = getattr(builtins, base_name, None)
            if not (isinstance(base, type) and issubclass(base, BaseException)):
                self.link.objects[number] = Remote(self.link, number)
            else:
                self.link.objects[number] = base if name == base_name else type(name, (base,), {})
        return self.link.objects[number]


class Remote:
    __slots__ = "_link", "_number"
    _link: Link
    _number: int

    def __init__(self, link: Link, number: int) -> None:
        object.__setattr__(self, "_link", link)
        object.__setattr__(self, "_number", number)

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._link.do("call", self, keywords, *arguments)

    def __instancecheck__(self, value: Any) -> bool:
        return type(value) is Remote and bool(self._link.do("isinstance", value, self))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that a named tuple is a tuple to `isinstance`."""
        return type(_plain(self)) if _plain(self) is not None else Remote

    def __eq__(self, other: Any) -> Any:
        if (same := _binary(self, other, operation="eq")) is True and _plain(self) is None:
            with contextlib.suppress(Exception):
                return not self._link.do("eq", self, object())  # it may equal everything
        return same

    def __hash__(self) -> int:
        return hash(self._link.do("hash", self) if _plain(self) is None else _plain(self))

    def __contains__(self, item: Any) -> bool:
        return item in (iter(self) if _plain(self) is None else _plain(self))  # type: ignore[call-overload]

    def __enter__(self) -> Any:
        return self._link.do("getattr", self, "__enter__")()

    def __exit__(self, *raised: Any) -> None:
        self._link.do("getattr", self, "__exit__")(None, None, None)


def _plain(value: Any) -> Any:
    return value._link.do("plain", value) if type(value) is Remote else value


def _unary(remote: Remote, *arguments: Any, operation: str) -> Any:
    return remote._link.do(operation, remote, *arguments)


def _binary(remote: Remote, other: Any, *, operation: str, reflected: bool = False) -> Any:
    ours, theirs, order = _plain(remote), _plain(other), -1 if reflected else 1
    if ours is not None:
        return getattr(operator, operation)(*(ours, theirs)[::order])
    if type(other) is Remote or operation == "mul":  # as in `vector * 3`
        return remote._link.do(operation, *(remote, other)[::order])
    return NotImplemented


def _add_method(name: str, function: Callable[..., Any], **keywords: Any) -> None:
    setattr(Remote, f"__{name}__", lambda *arguments: function(*arguments, **keywords))


for name in "getattr setattr getitem setitem delitem iter next reversed len bool".split():
    _add_method(name, _unary, operation=name)
for name in "repr str format int float index abs neg round".split():
    _add_method(name, _unary, operation=name)
for name in "lt le gt ge add sub mul truediv floordiv mod pow matmul and_ or_ xor".split():
    _add_method(name.strip("_"), _binary, operation=name)
    _add_method(f"r{name.strip('_')}", _binary, operation=name, reflected=True)
