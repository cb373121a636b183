"""Run the tests, in an interpreter that never runs the program."""

import ast
import collections
import contextlib
import decimal
import fractions
import inspect
import math
import sys
import types
import unittest
from collections.abc import Callable
from typing import Any

from program import describe, new_module
from remote import Link

LONGEST = 300  # characters of a value in a message
# Tests often use these, and leave it to the reference solution to import them.
GIVEN = {
    **{name: getattr(math, name) for name in ("isclose", "inf", "nan")},
    **{name: getattr(collections, name) for name in collections.__all__},
    "Decimal": decimal.Decimal,
    "Fraction": fractions.Fraction,
}


def first_failure(
    ask: Callable[[str], str],
    pieces: list[str],
    names: list[str],
    modules: list[str],
    starter: str,
    source: str,
) -> str:
    """What went wrong first, or "" if every test passed.

    Args:
        pieces: the program.
        names: what the tests take from it.
        modules: those that the tests use without importing them.
        starter: the task's own code. The tests use its helpers, and not the program's versions.
    """
    link, scope = Link(ask), vars(new_module("__main__"))
    scope |= GIVEN | {name: sys.modules[name] for name in modules if name in sys.modules}
    try:
        with contextlib.suppress(ImportError):  # of a package that only a user's sandbox has
            exec(starter, scope)
        for name in names:
            scope.pop(name, None)
        defined = link.do("load", pieces, names)
        scope |= {name: defined[name] for name in names if name in defined}
        _run(source, scope)
    except Failed as failure:
        return link.stopped or str(failure)
    except BaseException as error:
        return link.stopped or getattr(error, "as_text", describe(error))
    return link.stopped


class Failed(AssertionError):
    """An `assert` of the tests, with a message for the model."""


def _run(source: str, scope: dict[str, Any]) -> None:
    """The statements, and then any tests that are written for pytest or unittest."""
    before, tree = dict(scope), ast.fix_missing_locations(Explained().visit(ast.parse(source)))
    scope["_Failed"], scope["_shown"] = Failed, lambda value: repr(value)[:LONGEST]
    unittest.main = lambda *_, **__: None  # type: ignore[assignment]
    exec(compile(tree, "tests", "exec"), scope)
    for name, value in [pair for pair in scope.items() if pair[1] is not before.get(pair[0])]:
        if type(value) is type and issubclass(value, unittest.TestCase):
            unittest.defaultTestLoader.loadTestsFromTestCase(value).debug()
        elif type(value) is type and name.startswith("Test"):
            for method in [each for each in vars(value) if each.startswith("test")]:
                getattr(value(), method)()
        elif name.startswith("test") and _takes_nothing(value):
            value()


def _takes_nothing(value: Any) -> bool:
    return type(value) is types.FunctionType and not inspect.signature(value).parameters


class Explained(ast.NodeTransformer):
    """Make each `assert` say what it found, as in "f(1) gave 1, not 2"."""

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        match node.test:
            case ast.Compare(left, [ast.Eq()], [right]):
                call = ast.unparse(left)
                test = f"(_got := ({call})) == (_wanted := ({ast.unparse(right)}))"
                message = f"{call[:LONGEST]!r} + f' gave {{_shown(_got)}}, not {{_shown(_wanted)}}'"
            case _:
                test = ast.unparse(node.test)
                message = repr(f"This is not true: {test[:LONGEST]}")
        return ast.parse(f"if not ({test}): raise _Failed({message})").body[0]
