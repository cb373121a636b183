"""Load a function from a Python file that the user named in a config or on the command line.

Within one run a file is one module, however many settings name it. It can import the files
beside it.
"""

import ast
import importlib
import importlib.util
import sys
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.utils.objects import PREFIX, Code, refuse_label
from agentrl_lab.utils.settings import expand_home

USER_MODULE = "agentrl_lab_user_"
_loaded: dict[Path, tuple[bytes, types.ModuleType]] = {}
_added_folders: list[str] = []


def run_file(path: Path, also_named: str | None = None, package: str = "") -> types.ModuleType:
    """Execute a file as a new module. No bytecode is cached, so an edit is never missed."""
    module = types.ModuleType(USER_MODULE + path.stem)
    module.__file__, module.__package__ = str(path), package
    sys.modules[module.__name__] = module  # dataclasses look their module up here
    sys.modules[also_named or module.__name__] = module
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        del sys.modules[also_named or module.__name__]
        raise UserError(describe_failure(error, path)) from error
    return module


def load_module(name: str | Path) -> types.ModuleType:
    """The module of a user's file. It is run again only if it has changed or was forgotten."""
    refuse_label(name)
    if not (path := expand_home(name).absolute()).is_file():
        raise UserError(f"No such file: {name}")
    path, content = path.parent.resolve() / path.name, path.read_bytes()
    if path in _loaded and _loaded[path][0] == content:
        return _loaded[path][1]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that it hides no installed package
        _added_folders.append(str(path.parent))
    importlib.invalidate_caches()
    imported = sys.modules.get(path.stem)
    if imported and path not in _loaded and _file_of(imported) == path:
        module = imported  # another of the user's files has imported it
    else:
        spec = not imported and path.stem.isidentifier() and importlib.util.find_spec(path.stem)
        module = run_file(path, path.stem if spec and spec.origin == str(path) else None)
    _loaded[path] = content, module
    return module


def forget_files() -> None:
    """Make the next run load users' files afresh, so that no state passes from run to run."""
    files = loaded_files()
    for name, module in list(sys.modules.items()) if files else []:
        if isinstance(module, types.ModuleType) and (file := _file_of(module)) in files:
            # A module that the calling program imported by itself is left to that program.
            found_by_us = file and any(file.is_relative_to(folder) for folder in _added_folders)
            if found_by_us or module.__name__.startswith(USER_MODULE):
                del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _added_folders]
    _added_folders.clear()
    _loaded.clear()


def loaded_files() -> set[Path]:
    """The users' files that this run has loaded, and those beside them that they import."""
    return {file for path in _loaded for file in with_neighbours(path)}


def with_neighbours(path: Path) -> set[Path]:
    """A file, and the modules and packages in its folder that it imports, directly or not."""
    found, unread = {path}, [path]
    while unread:
        for name in _imports(unread.pop()):
            package = path.parent / name
            files = {path.with_name(f"{name}.py")}
            files |= set(package.rglob("*.py")) if name != "agentrl_lab" else set()
            new = {file for file in files - found if file.is_file()}
            found |= new
            unread += new
    return found


def _imports(path: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return {name.partition(".")[0] for name in names}


def _file_of(module: types.ModuleType) -> Path | None:
    return Path(file) if isinstance(file := vars(module).get("__file__"), str) else None


def is_users_code(name: Code) -> bool:
    """Whether a setting names a Python file or object, as opposed to something registered."""
    return not isinstance(name, str) or name.endswith(".py") or name.startswith(PREFIX)


def load_function(source: Code | Path, *names: str) -> Callable[..., Any]:
    """An object that was passed from Python, or the first of `names` that a file defines."""
    return find_function(source, *names)[1]


def find_function(source: Code | Path, *names: str) -> tuple[str, Callable[..., Any]]:
    """As `load_function`, with the name that was found. An object counts as the last of them."""
    if callable(source):
        return names[-1], source
    module = load_module(source)
    for name in names:
        if callable(function := getattr(module, name, None)):
            return name, function
    raise UserError(f"{source} must define a function called {' or '.join(names)}.")


def import_extra(module: str, extra: str) -> Any:
    """A package that only one of our optional extras installs."""
    if not importlib.util.find_spec(module):
        raise UserError(f'This needs the package {module}: pip install "agentrl-lab[{extra}]"')
    return importlib.import_module(module)


def describe_failure(error: BaseException, path: Path) -> str:
    """One line that says what was raised, and on which line of the user's file."""
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return f"{path.name}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    where = f"{path.name}, line {frames[-1].lineno}" if frames else path.name
    return f"{where}: {type(error).__name__}: {error}"


def describe_users_failure(error: BaseException) -> str:
    """As `describe_failure`, for the first file in the traceback that is not the library's."""
    library = Path(__file__).parents[1]
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    standard = Path(traceback.__file__).parent
    theirs = [f for f in files if not (f.is_relative_to(library) or f.is_relative_to(standard))]
    return describe_failure(error, theirs[0]) if theirs else f"{type(error).__name__}: {error}"
