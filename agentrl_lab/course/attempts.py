"""The learner's files: whether one has been started, loading it, and resetting it."""

import ast
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentrl_lab.course.catalogue import Exercise
from agentrl_lab.course.stubs import stub_text
from agentrl_lab.errors import UserError
from agentrl_lab.utils.files import unused_path, write_text
from agentrl_lab.utils.plugins import run_file


def digest(content: bytes) -> str:
    """A fingerprint that does not depend on the system's line endings."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def is_started(path: Path) -> bool:
    """False only for a missing file, or a function that does nothing but raise as a stub does.

    Any doubt counts as started, because an attempt must never be replaced by the reference.
    """
    if not path.exists():
        return False
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return True
    match [s for s in statements if not _is_docstring(s) and not _is_import(s)]:
        case [ast.FunctionDef(name=path.stem, body=body)]:
            code = [ast.unparse(s) for s in body if not _is_docstring(s)]
            return code != ["raise NotImplementedError"]
    return True


def load_attempt(path: Path) -> Callable[..., Any]:
    """The function that has its file's name. Raises UserError, with the line, if it cannot load."""
    if not callable(function := getattr(run_file(path), path.stem, None)):
        raise UserError(f"{path} must define a function called {path.stem}.")
    return function


def reset(exercise: Exercise) -> Path | None:
    """Put the stub back. Returns where the learner's version was kept, if there was one."""
    stub, backup = stub_text(exercise), None
    if exercise.file.exists() and digest(exercise.file.read_bytes()) != digest(stub.encode()):
        backup = unused_path(exercise.root / ".agentrl" / "backups" / exercise.file.name)
        backup.parent.mkdir(parents=True, exist_ok=True)
        backup.write_bytes(exercise.file.read_bytes())
    write_text(exercise.file, stub)
    return backup


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)
