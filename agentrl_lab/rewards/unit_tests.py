"""A row's tests, which are ordinary Python, in our layout, MBPP's or HumanEval's."""

import ast
import builtins
import collections
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentrl_lab.data.columns import first_filled
from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import unpack
from agentrl_lab.errors import UserError
from agentrl_lab.tools.sandbox import CODE_CHARACTERS, TOO_LONG, Sandbox
from agentrl_lab.utils.python_text import UNREADABLE, global_names, parse

TESTS = ("tests", "test_list", "test", "unit_tests")
SETUP = ("test_imports", "test_setup_code", "setup_code", "setup")
SOLUTION = ("canonical_solution", "reference_solution", "solution", "code", "completion")
# The tests have their own of these, so that a program gains nothing by redefining one.
BUILT_IN = {*vars(builtins), *collections.__all__, "isclose", "inf", "nan", "Decimal", "Fraction"}
LONGEST_MESSAGE = 1000  # characters


@dataclass(frozen=True)
class Suite:
    """Attributes:
    visible, hidden: the source of each test. The model is shown the first kind.
    setup: runs before either kind.
    starter: the query, if it is code that ends in the unfinished function, as in HumanEval.
    names: what the tests take from the program.
    modules: those that the tests use without importing them.
    """

    visible: tuple[str, ...]
    hidden: tuple[str, ...]
    setup: str
    starter: str
    names: tuple[str, ...]
    modules: tuple[str, ...]

    @property
    def shown(self) -> list[str]:
        """The visible tests, for the prompt."""
        short = [t if "\n" in t else t.removeprefix("assert ") for t in self.visible]
        return [self.setup, *short] if self.setup and short else short

    def first_failure(
        self, program: tuple[str, ...], tests: tuple[str, ...], sandbox: Sandbox | None = None
    ) -> str:
        """What went wrong in the first of these tests that failed, or "" if all passed."""
        from agentrl_lab.tools.sandbox.pair import run_tests

        if sum(map(len, program)) > CODE_CHARACTERS:
            return TOO_LONG
        plan = {"pieces": program, "names": self.names, "modules": self.modules}
        plan_text = {"source": "\n".join([self.setup, *tests]), "starter": self.starter}
        return run_tests({**plan, **plan_text}, sandbox)[:LONGEST_MESSAGE]


def read_suite(task: Task) -> Suite:
    """Of a single list of tests, the first is visible, since it names the function."""
    entry = str(first_filled(task.info, "entry_point") or "")
    visible, hidden = (_tests(task, name) for name in ("visible_tests", "hidden_tests"))
    if not hidden:
        hidden = _tests(task, *TESTS)
        if not (visible or entry) and len(hidden) > 1 and hidden[0].startswith("assert "):
            visible, hidden = hidden[:1], hidden[1:]
    if not hidden:
        raise UserError(
            f"{task.source} needs a `hidden_tests` or `tests` column, with tests such as "
            "assert f(2) == 10."
        )
    setup = "\n".join(test for name in SETUP for test in _tests(task, name))
    is_starter = entry.isidentifier() and entry in (global_names(task.query) or [()])[0]
    starter = task.query if is_starter else ""
    visible, hidden = (_with_check_called(task, each, entry) for each in (visible, hidden))
    for kind, tests in ("visible", visible), ("hidden", hidden):
        if tests and not any(map(_checks, ast.walk(parse("\n".join(tests))))):
            raise UserError(f"{task.source}: its {kind} tests check nothing. Use assert or ==.")
    names, modules = _needs(task, "\n".join([setup, *visible, *hidden]), entry, starter)
    return Suite(visible, hidden, setup, starter, names, modules)


def reference_solution(task: Task) -> str:
    found = first_filled({**task.info, **task.row}, *SOLUTION)
    return found if isinstance(found, str) else ""


def _tests(task: Task, *columns: str) -> tuple[str, ...]:
    given = unpack(first_filled(task.info, *columns) or [])
    items = given if isinstance(given, list | tuple) else [given]
    return tuple(test for item in items for test in _statements(item, task.source))


def _statements(item: Any, source: str) -> Iterator[str]:
    """A comparison needs no `assert`, and tests of one line each may be indented unevenly."""
    if not isinstance(item, str):
        raise UserError(f"{source}: a test must be Python as text, not {item!r:.80}.")
    try:
        tree = parse(textwrap.dedent(item))
    except UNREADABLE as error:
        with suppress(*UNREADABLE):
            lines = [parse(line.strip()) for line in item.splitlines()]
            return iter([_as_test(node) for line in lines for node in line.body])
        raise UserError(f"{source}: the test {item!r:.80} is not Python: {error}") from error
    return map(_as_test, tree.body)


def _as_test(node: ast.stmt) -> str:
    match node:
        case ast.Expr(ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) as test):
            return f"assert {ast.unparse(test)}"
        case ast.Expr(ast.Call() as call) if ast.unparse(call.func).endswith("isclose"):
            return f"assert {ast.unparse(call)}"
    return ast.unparse(node)


def _with_check_called(task: Task, tests: tuple[str, ...], entry: str) -> tuple[str, ...]:
    """HumanEval defines `check(candidate)`, and leaves the call to us."""
    defined = any(test.startswith("def check(") for test in tests)
    if not defined or any("check(" in test for test in tests if not test.startswith("def check(")):
        return tests
    if not entry:
        raise UserError(f"{task.source} needs an `entry_point` column: the function to check.")
    return *tests, *_statements(f"check({entry})", task.source)


def _checks(node: ast.AST) -> bool:
    is_unittest = isinstance(node, ast.Attribute) and node.attr.startswith("assert")
    return is_unittest or isinstance(node, ast.Assert | ast.Raise)


def _needs(
    task: Task, source: str, entry: str, starter: str
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names that come from the program, and the modules that do not."""
    if not (found := global_names(source)):
        raise UserError(f"{task.source}: the tests are not Python that can run: {source!r:.80}")
    used, nodes = found[1], list(ast.walk(parse(source)))
    dotted = {ast.unparse(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    modules = used & dotted & sys.stdlib_module_names
    trusted = (global_names(starter) or [set[str]()])[0]
    names = (used - modules - BUILT_IN - trusted) | (used & {entry})
    if not names:  # The task is to write a function with a built-in's name. It is called first.
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = set([f.id for f in called if isinstance(f, ast.Name) and f.id in used][-1:])
    if not names:
        raise UserError(f"{task.source}: the tests use nothing that a program could define.")
    return tuple(sorted(names)), tuple(sorted(modules))
