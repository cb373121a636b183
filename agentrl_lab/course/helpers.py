"""Run a learner's file so that it can import helper files of their own, as last saved."""

import importlib
import itertools
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from agentrl_lab.course.prints import limited_print
from agentrl_lab.utils.plugins import USER_MODULE, run_file

NO_HELPER = re.compile(rf"{USER_MODULE}|(.*\.)?(test_|conftest|__main__)")
IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(?!agentrl_lab)|import[ \t]+)(.+)", re.MULTILINE)
NOT_HELPERS = {"agentrl_lab", "labs", "solutions", "tests", "import", "as"}
_folders: list[str] = []
_imported: set[str] = set()


def run_with_helpers(path: Path) -> ModuleType:
    """A helper may lie in any of `places`. Its prints are limited too."""
    lab = path.absolute().parent
    if lab.parent.name != "labs":
        return _with_limited_print(run_file(path))
    for name in _imported.union(_helpers(lab.parent)):
        sys.modules.pop(name, None)
    sys.path[:] = [folder for folder in sys.path if folder not in _folders]
    _folders[:] = [str(folder) for folder in places(lab) if str(folder) not in sys.path]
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


def places(lab: Path) -> list[Path]:
    """With the notebooks' folders, which a kernel imports from whatever we do."""
    notebooks = lab.parents[1] / "notebooks"
    return [lab, lab.parent, lab.parents[1], notebooks, notebooks / "zh"]


def helper_files(path: Path) -> list[Path]:
    """The files that this one may import, directly or not. One too many only costs a grading."""
    found, unread = {path}, [path]
    while unread:
        with suppress(OSError):
            lines = IMPORT.findall(unread.pop().read_bytes())
            names = {name.decode() for line in lines for name in re.findall(rb"\w+", line)}
            for place, name in itertools.product(places(path.parent), names - NOT_HELPERS):
                new = {*place.glob(f"{name}.py"), *place.glob(f"{name}/**/*.py")} - found
                found |= new
                unread += new
    return sorted(found - {path})


def _helpers(labs: Path) -> list[str]:
    """The names of the modules that have been imported from those places."""
    starts, root = (f"{labs}{os.sep}", f"{labs.parent / 'notebooks'}{os.sep}"), str(labs.parent)
    files = {name: getattr(m, "__dict__", {}).get("__file__") for name, m in [*sys.modules.items()]}
    return [
        name
        for name, file in files.items()
        if (str(file).startswith(starts) or str(file).rpartition(os.sep)[0] == root)
        and not NO_HELPER.match(name)
    ]


def _with_limited_print(module: ModuleType) -> ModuleType:
    vars(module).setdefault("print", limited_print)
    return module
