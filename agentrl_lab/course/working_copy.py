"""Lay out a fresh copy of the course, for `agentrl-lab init`, and bring such a copy up to date."""

import contextlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from agentrl_lab.course.catalogue import PACKAGE, Course, is_course
from agentrl_lab.course.generate import generate
from agentrl_lab.course.material import material_files, material_root
from agentrl_lab.course.store import recall, remember
from agentrl_lab.course.update import (
    back_up,
    cell_digests,
    changed_specifications,
    combine,
    describe,
    digest,
    is_older,
    write,
)
from agentrl_lab.errors import UserError
from agentrl_lab.utils.files import write_json, write_text

MANIFEST = ".course.json"
# Release 00e29d6 wrote no manifest, so this is the one that it would have written.
RELEASED_MANIFEST = Path(__file__).with_name("00e29d6.json")
SOURCE_LINK = re.compile(r"(?<=\]\()((?:\.\./)+)agentrl_lab/([\w./-]+)")
PYTEST_INI = """\
# This file also keeps pytest from taking the settings of a project further up.
[pytest]
testpaths = labs
addopts = --import-mode=importlib
"""


def lay_out(folder: Path) -> Course:
    """Copy the course into a new or empty folder, with no exercise started."""
    folder, source = folder.resolve(), material_root()
    if not is_course(source):
        raise UserError(f"The course's files are missing from {source}. Install agentrl-lab again.")

    files = material_files(source)
    with filling_new(folder):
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
        write_json(folder / MANIFEST, manifest(folder))
    return course


def manifest(folder: Path) -> dict[str, list[str]]:
    """For each file its digest, and then those of its cells. They tell a learner's edits apart."""
    files = {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }
    return {
        name: [digest(content), *(cell_digests(content) if name.endswith(".ipynb") else [])]
        for name, content in sorted(files.items())
    }


def update_copy(root: Path) -> list[str]:
    """Make a copy hold the course of the installed package."""
    known = root / MANIFEST if (root / MANIFEST).exists() else RELEASED_MANIFEST
    old = json.loads(known.read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as scratch:
        fresh = lay_out(Path(scratch)).root
        new = json.loads((fresh / MANIFEST).read_text(encoding="utf-8"))
        contents = {name: (fresh / name).read_bytes() for name in new}
    earlier = recall(root, "cells")  # of each notebook's editions before the one in `old`
    present = {name: (root / name).read_bytes() for name in old | new if (root / name).is_file()}
    stale = {n for n in present.keys() & new if n in earlier and is_older(present[n], contents[n])}
    if not (incoming := sorted(n for n in old | new if old.get(n) != new.get(n) or n in stale)):
        return ["This copy matches the installed package. For a newer course, first upgrade that."]

    mine, gone, news = {}, [], []
    written: dict[str, bytes] = {}
    for name in incoming:
        (original, *cells), fresh_digest = old.get(name, [""]), new.get(name, [""])[0]
        if cells:
            remember(root, "cells", name, cells := sorted({*cells, *earlier.get(name, [])}))
        if name in present and digest(present[name]) not in (original, fresh_digest):
            mine[name] = present[name]
            written |= combine(name, mine[name], contents.get(name), cells)
            news += changed_specifications(name, mine[name], contents.get(name))
        elif name in new:
            written[name] = contents[name]
        else:
            gone.append(root / name)
    backup = back_up(root, mine)
    write(root, written)
    for file in gone:
        file.unlink(missing_ok=True)
    write_json(root / MANIFEST, new)  # last, so that an update that was stopped can be repeated
    return describe(mine, written, backup) + news


def _bring_linked_source(page: Path, folder: Path) -> None:
    """Copy the source that a page links to, under a name that Python will not import."""
    text = page.read_text(encoding="utf-8")
    for _, name in SOURCE_LINK.findall(text):
        for file in [PACKAGE / name, *(PACKAGE / name).glob("*")]:
            if file.is_file():
                copy = folder / "library-source" / file.relative_to(PACKAGE)
                write_text(copy, file.read_text(encoding="utf-8"))
    if SOURCE_LINK.search(text):
        write_text(page, SOURCE_LINK.sub(r"\1library-source/\2", text))


@contextlib.contextmanager
def filling_new(folder: Path) -> Iterator[None]:
    """Take a new or empty folder to fill, and put things back after an error or Ctrl-C.

    Filling a scratch folder and renaming it would strand a shell that ran `init .` inside.
    """
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a new or empty folder.")
    if folder.exists() and (occupant := min(folder.iterdir(), default=None)):
        raise UserError(
            f"{folder} is not empty: it holds {occupant.name}. Name a new or empty folder."
        )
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
