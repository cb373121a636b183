"""Build the notebooks from `notebooks/src`: `python -m agentrl_lab.course.notebooks [NAME ...]`.

With `--check` they run in a shortened mode and nothing is written. With `--prose` nothing runs:
the built notebooks take their sources' text and keep their outputs.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

from agentrl_lab.course.attempts import reset
from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.lesson import QUICK
from agentrl_lab.course.live import LIVE
from agentrl_lab.course.update import STAMP, digest
from agentrl_lab.utils.files import write_text

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
UNSTARTED = re.compile(r"^(\[Your code: none\. Reference code: .*\]|\w+: not started\. .*)\n", re.M)
# Every notebook opens with this cell. It runs before the course can be imported.
SETUP = """\
REPOSITORY = ""  # Set-up. Only on Colab or the like: the address that you would give to git clone.
import importlib.util, pathlib, runpy, subprocess
if REPOSITORY:
    home = pathlib.Path.home() / "agentrl-lab"
    home.exists() or subprocess.check_call(["git", "clone", "--", REPOSITORY, home])
    runpy.run_path(str(home / "agentrl_lab/course/hosted.py"), run_name="__main__")
assert importlib.util.find_spec("agentrl_lab"), "Set REPOSITORY, or use: python run.py start"
""".strip()


def read_source(source: Path) -> NotebookNode:
    """A notebook's cells, with the set-up cell after its title."""
    notebook = jupytext.read(source)
    notebook.cells.insert(1, nbformat.v4.new_code_cell(SETUP))
    return notebook


def cells_digest(notebook: NotebookNode) -> str:
    return digest("\0".join(cell.source for cell in notebook.cells).encode())


def has_edits(path: Path) -> bool:
    """Whether someone changed a built notebook's cells. Running them does not count."""
    notebook = nbformat.read(path, as_version=4)
    return notebook.metadata.get(STAMP) != cells_digest(notebook)


def execute(root: Path, source: Path, *, quick: bool) -> NotebookNode:
    """Run a notebook's source on the answers of the course in `root`."""
    client = NotebookClient(
        read_source(source), timeout=600, record_timing=False, coalesce_streams=True
    )
    return stamped(client.execute(cwd=str(root), env=os.environ | {QUICK: "1" if quick else ""}))


@contextmanager
def unstarted(course: Course) -> Iterator[Path]:
    """A scratch copy of the course in which nothing is started."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for folder in ("labs", "examples"):
            shutil.copytree(course.root / folder, Path(scratch) / folder)
        for exercise in Course.find(Path(scratch)).exercises.values():
            reset(exercise)
        yield Path(scratch)


def with_new_prose(built: Path, source: Path) -> NotebookNode | None:
    """The source with the built notebook's outputs, or None if their code differs."""
    notebook, old = read_source(source), nbformat.read(built, as_version=4)
    cells, ran = ([c for c in each.cells if c.cell_type == "code"] for each in (notebook, old))
    if [cell.source for cell in cells] != [cell.source for cell in ran]:
        return None
    for cell, earlier in zip(cells, ran, strict=True):
        cell.update(earlier)
    return stamped(notebook)


def stamped(notebook: NotebookNode) -> NotebookNode:
    """As it is published: with the same bytes on any machine, and a digest of its cells."""
    notebook.metadata = nbformat.from_dict({"kernelspec": KERNEL, STAMP: cells_digest(notebook)})
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {}
        if cell.source == SETUP:
            cell.metadata = {"jupyter": {"source_hidden": True}}  # JupyterLab shows its first line
        if cell.cell_type == "code":  # a link to a report would lead nowhere on another machine
            cell.outputs = [each for each in cell.outputs if LIVE not in each.get("metadata", {})]
            _drop_status_lines(cell)
    return notebook


def _drop_status_lines(cell: NotebookNode) -> None:
    """That nothing is started is news only to a learner who runs the cell."""
    for stream in (each for each in cell.outputs if "text" in each):
        stream.text = UNSTARTED.sub("", stream.text)
    cell.outputs = [each for each in cell.outputs if each.get("text") != ""]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the notebooks' names; by default, all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true")
    mode.add_argument("--prose", action="store_true")
    arguments, course = parser.parse_args(), Course.find()
    sources = sorted((course.root / "notebooks" / "src").glob("*.py"))
    sources = [s for s in sources if any(name in s.stem for name in arguments.names or [""])]
    if not sources:
        parser.error("no notebook has such a name")
    for source in sources:
        target, began = course.root / "notebooks" / f"{source.stem}.ipynb", time.monotonic()
        if not arguments.check and target.exists() and has_edits(target):
            parser.error(f"{target.name} has edits, which building would lose. Move it away first.")
        print(source.stem, end="... ", flush=True)
        if not arguments.prose:
            with unstarted(course) as root:
                notebook = execute(root, source, quick=arguments.check)
        elif target.exists() and (reworded := with_new_prose(target, source)):
            notebook = reworded
        else:
            parser.error(f"{source.name} has code that has not run. Build it without --prose.")
        if not arguments.check:
            write_text(target, nbformat.writes(notebook) + "\n")
        print(f"done in {time.monotonic() - began:.0f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
