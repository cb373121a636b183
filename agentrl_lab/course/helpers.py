"""Run a learner's file so that it can import helper files of their own, as last saved."""

import importlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from agentrl_lab.course.prints import limited_print
from agentrl_lab.utils.plugins import USER_MODULE, run_file

NO_HELPER = re.compile(rf"{USER_MODULE}|(.*\.)?(test_|conftest)")
_folders: list[str] = []
_imported: set[str] = set()


def run_with_helpers(path: Path) -> ModuleType:
    """A helper may lie beside the file or in `labs/`. Its prints are limited too."""
    lab = path.absolute().parent
    if lab.parent.name != "labs":
        return _with_limited_print(run_file(path))
    for name in _imported.union(_helpers(lab.parent)):
        sys.modules.pop(name, None)
    sys.path[:] = [folder for folder in sys.path if folder not in _folders]
    _folders[:] = [str(folder) for folder in (lab, *lab.parents[:2]) if str(folder) not in sys.path]
    sys.path += _folders  # last, so that they hide no installed package
    importlib.invalidate_caches()
    usual, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # it can outlive a quick edit
    try:
        module = run_file(path, package=f"labs.{lab.name}")
    finally:
        sys.dont_write_bytecode = usual
    for name in _helpers(lab.parent):
        _imported.add(name)
        _with_limited_print(sys.modules[name])
    return _with_limited_print(module)


def _helpers(labs: Path) -> list[str]:
    """The names of the modules that have been imported from the labs."""
    start = f"{labs}{os.sep}"
    files = {name: getattr(m, "__dict__", {}).get("__file__") for name, m in [*sys.modules.items()]}
    return [
        n for n, file in files.items() if str(file).startswith(start) and not NO_HELPER.match(n)
    ]


def _with_limited_print(module: ModuleType) -> ModuleType:
    vars(module).setdefault("print", limited_print)
    return module
