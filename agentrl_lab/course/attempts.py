"""The learner's files: whether an exercise has been started, loading it, and resetting it."""

import ast
import importlib
import itertools
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentrl_lab.course.catalogue import BUILD, Exercise
from agentrl_lab.course.helpers import run_with_helpers
from agentrl_lab.course.stubs import stub_text
from agentrl_lab.course.update import digest
from agentrl_lab.errors import UserError
from agentrl_lab.utils.files import replacing, unused_path


def is_started(path: Path, name: str = "") -> bool:
    """False only for a missing file, or a function that does nothing but raise as a stub does.

    Any doubt counts as started, because an attempt must never be replaced by the reference.
    `name` is one stage of a build. By default it is the function that has its file's name.
    """
    if not path.exists():
        return False
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return True
    if name not in ("", path.stem):
        if function := _definition(statements, name):
            return not _is_stub(function)
        return any(re.search(rf"\b{name}\b", ast.unparse(s)) for s in statements if _binds(s))
    match [s for s in statements if not _is_docstring(s) and not _is_import(s)]:
        case [ast.FunctionDef(name=path.stem) as function]:
            return not _is_stub(function)
    return True


def load_attempt(path: Path, name: str = "") -> Callable[..., Any]:
    """The exercise's function. Raises UserError, with the line, if it cannot load."""
    name = name or path.stem
    module = run_with_helpers(path)
    if not callable(function := getattr(module, name, None)):
        raise UserError(f"{path} must define a function called {name}.")
    if name != path.stem:
        # A stage reaches the other stages as it reaches any exercise, so each is graded alone.
        library = importlib.import_module(f"agentrl_lab.minimal.{path.stem.removeprefix(BUILD)}")
        stages = (s for s, f in vars(library).items() if hasattr(f, "__wrapped__") and s != name)
        vars(module).update({stage: getattr(library, stage) for stage in stages})
    return function


def code_of(path: Path, name: str) -> str:
    """One function's statements, without its docstring and comments."""
    function = _definition(ast.parse(path.read_bytes()).body, name)
    return "\n".join(
        ast.unparse(s) for s in (function.body if function else []) if not _is_docstring(s)
    )


def reset(exercise: Exercise) -> Path | None:
    """Put the stub back. Returns where the learner's version was kept, if there was one."""
    stub, backup = stub_text(exercise).encode(), None
    if exercise.file.exists() and digest(old := exercise.file.read_bytes()) != digest(stub):
        stub = _with_stage_reset(old, stub, exercise.name) if exercise.is_stage else stub
        backup = unused_path(exercise.root / ".agentrl" / "backups" / exercise.file.name)
        backup.parent.mkdir(parents=True, exist_ok=True)
        backup.write_bytes(old)
    with replacing(exercise.file) as file:
        file.write(stub)
    return backup


def _with_stage_reset(content: bytes, stub: bytes, name: str) -> bytes:
    """The learner's other stages stay."""
    lines, theirs = content.splitlines(), _lines_of(content, name)
    fresh = stub.splitlines()[_lines_of(stub, name)]
    lines[theirs] = fresh if theirs.start < len(lines) else [b"", b"", *fresh]
    return b"\n".join([*lines, b""])


def _lines_of(content: bytes, name: str) -> slice:
    """A function's, or none at the file's end. In a broken file, it lasts until the next `def`."""
    lines = content.splitlines()
    with suppress(SyntaxError, ValueError):
        if function := _definition(ast.parse(content).body, name):
            return slice(function.lineno - 1, function.end_lineno)
    starts = [n for n, line in enumerate(lines) if re.match(rb"def\b", line)] + [len(lines)]
    for start, end in itertools.pairwise(starts):
        if re.match(rb"def\s+%s\b" % name.encode(), lines[start]):
            return slice(start, max(n for n in range(start, end) if lines[n].strip()) + 1)
    return slice(len(lines), len(lines))


def _definition(statements: list[ast.stmt], name: str) -> ast.FunctionDef | None:
    functions = [s for s in statements if isinstance(s, ast.FunctionDef) and s.name == name]
    return functions[-1] if functions else None


def _is_stub(function: ast.FunctionDef) -> bool:
    code = [ast.unparse(s) for s in function.body if not _is_docstring(s)]
    return code == ["raise NotImplementedError"]


def _binds(node: ast.stmt) -> bool:
    return _is_import(node) or isinstance(node, ast.Assign)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)
