"""Lay out a fresh copy of the course, for `agentrl-lab init`."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from agentrl_lab.course.catalogue import PACKAGE, Course, is_course
from agentrl_lab.course.generate import generate
from agentrl_lab.course.material import material_files, material_root
from agentrl_lab.errors import UserError
from agentrl_lab.utils.files import write_text

SOURCE_LINK = re.compile(r"(?<=\]\()\.\./agentrl_lab/([\w./-]+)")
PYTEST_INI = """\
# This file also keeps pytest from taking the settings of a project further up.
[pytest]
testpaths = labs
addopts = --import-mode=importlib
"""


def lay_out(folder: Path) -> Course:
    """Copy the course into a new or empty folder, with no exercise started."""
    folder, source = folder.resolve(), material_root()
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a new or empty folder.")
    if folder.exists() and (occupant := min(folder.iterdir(), default=None)):
        raise UserError(
            f"{folder} is not empty: it holds {occupant.name}. Name a new or empty folder."
        )
    if not is_course(source):
        raise UserError(f"The course's files are missing from {source}. Install agentrl-lab again.")

    files = material_files(source)
    with _undone_on_failure(folder):
        for file in files:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            # Without its permissions, so that a read-only install gives a copy to work in.
            shutil.copyfile(source / file, folder / file)
            if file.suffix in (".md", ".ipynb"):
                _bring_linked_source(folder / file, folder)
        write_text(folder / "pytest.ini", PYTEST_INI)
        course = Course.find(folder)
        for exercise in course.exercises.values():
            exercise.file.unlink(missing_ok=True)  # `generate` would spare an answer that got here
        generate(course)
    return course


def _bring_linked_source(page: Path, folder: Path) -> None:
    """Copy the source that a page links to, under a name that Python will not import."""
    text = page.read_text(encoding="utf-8")
    for name in SOURCE_LINK.findall(text):
        for file in [PACKAGE / name, *(PACKAGE / name).glob("*")]:
            if file.is_file():
                copy = folder / "library-source" / file.relative_to(PACKAGE)
                write_text(copy, file.read_text(encoding="utf-8"))
    if SOURCE_LINK.search(text):
        write_text(page, SOURCE_LINK.sub(r"../library-source/\1", text))


@contextlib.contextmanager
def _undone_on_failure(folder: Path) -> Iterator[None]:
    """Make a folder to fill, and put things back as they were after an error or Ctrl-C.

    Filling a scratch folder and renaming it would strand a shell that ran `init .` inside.
    """
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        with contextlib.suppress(OSError):  # the first error is the one to report
            for path in list(folder.iterdir()):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        for path in new:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise
