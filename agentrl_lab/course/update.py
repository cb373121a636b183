"""Bring the newest course into a learner's folder, and keep their answers and notes.

A clone that is older than `agentrl-lab update` pipes this file into Python. So it is ASCII, and
uses the standard library alone.
"""

import difflib
import hashlib
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ANSWER = re.compile(r"labs/[^/]+/(?!test_|conftest)[^/]+\.py")
ANYONE = ["-c", "user.name=AgentRL-Lab learner", "-c", "user.email=learner@example.com"]
Files = dict[str, bytes]  # by their paths from the course's folder, with / between the parts


class CannotUpdate(Exception):
    """The learner's work is as it was."""


def digest(content: bytes) -> str:
    """A fingerprint that does not depend on the system's line endings."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def cell_digests(notebook: bytes) -> list[str]:
    return [digest("".join(cell["source"]).encode()) for cell in json.loads(notebook)["cells"]]


def combine(
    name: str, mine: bytes, new: bytes | None, old_cells: Sequence[str], old: bytes | None = None
) -> Files:
    """What to write for a file that both the learner and the course have changed."""
    if new is None or ANSWER.fullmatch(name):
        return {name: mine}  # an answer to an earlier stub stays valid
    if name.endswith(".ipynb") and (merged := _merge_notebook(old_cells, mine, new)):
        return {name: merged}
    if old is not None and (merged := _merge_text(name, old, mine, new)):
        return {name: merged}
    # The digest keeps this copy from replacing one that an earlier update made.
    return {name: new, f"{name}.mine-{digest(mine)[:4]}": mine}


def _merge_notebook(old_cells: Sequence[str], mine: bytes, new: bytes) -> bytes | None:
    """The new cells, with each cell that the learner added or edited near where it stood."""
    try:
        own, notebook = json.loads(mine)["cells"], json.loads(new)
        own_cells, new_cells = cell_digests(mine), cell_digests(new)
    except (ValueError, KeyError, TypeError):
        return None
    cells: list[Any] = []
    matcher = difflib.SequenceMatcher(None, own_cells, new_cells, autojunk=False)
    for change, start, stop, new_start, new_stop in matcher.get_opcodes():
        theirs = list(zip(own[start:stop], own_cells[start:stop], strict=True))
        if change == "equal":
            cells += own[start:stop]  # with the learner's outputs
        else:
            cells += notebook["cells"][new_start:new_stop]
            cells += [cell for cell, key in theirs if key not in old_cells]
    for number, cell in enumerate(cells):
        cell["id"] = f"cell-{number}"
    return (json.dumps(notebook | {"cells": cells}, indent=1) + "\n").encode()


def _merge_text(name: str, old: bytes, mine: bytes, new: bytes) -> bytes | None:
    """In prose, both sides of a conflict are kept. In code they would break the file."""
    with tempfile.TemporaryDirectory() as scratch:
        for side, content in ("mine", mine), ("old", old), ("new", new):
            Path(scratch, side).write_bytes(content.replace(b"\r\n", b"\n"))
        both = ["--union"] if name.endswith(".md") else []
        done = _run(Path(scratch), "merge-file", "--stdout", *both, "mine", "old", "new")
    return None if done.returncode else done.stdout


def back_up(root: Path, files: Files) -> Path:
    folders = (root / ".agentrl" / "backups" / f"update-{number}" for number in itertools.count(1))
    write(folder := next(each for each in folders if not each.exists()), files)
    return folder


def write(root: Path, files: Files) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def describe(mine: Files, written: Files, backup: Path) -> list[str]:
    lines = ["The course is up to date."]
    if mine:
        lines.append(f"Your work is kept in {len(mine)} files that the update changed too.")
        lines.append(f"{backup} has them as they were.")
    beside = (name for name in written if name not in mine and ".mine-" in name)
    return lines + [f"Your version could not be merged, and is now {name}" for name in beside]


def is_clone(root: Path) -> bool:
    return (root / "run.py").exists() and (root / ".git").exists()


def update_clone(root: Path) -> list[str]:
    """Fetch and merge. The learner's work may be committed, staged or only saved."""
    if not _run(root, "rev-parse", "--quiet", "--verify", "MERGE_HEAD").returncode:
        raise CannotUpdate("A merge is under way. Finish it, or run `git merge --abort`.")
    _git(root, "fetch")
    has_upstream = not _run(root, "rev-parse", "--quiet", "--verify", "@{upstream}").returncode
    newest = "@{upstream}" if has_upstream else "origin/HEAD"
    base = _git(root, "merge-base", "HEAD", newest).decode().strip()
    if not (incoming := _changed(root, base, newest)):
        return ["The course is already up to date."]

    untracked = _untracked(root, incoming)
    both = sorted(incoming & (_changed(root, base) | untracked))
    mine = {name: (root / name).read_bytes() for name in both if (root / name).is_file()}
    written: Files = {}
    for name, content in mine.items():
        old, new = (_show(root, version, name) for version in (base, newest))
        if new is None or digest(content) != digest(new):
            old_cells = cell_digests(old) if old and name.endswith(".ipynb") else []
            written |= combine(name, content, new, old_cells, old)
    backup, head = back_up(root, mine), _git(root, "rev-parse", "HEAD").decode().strip()
    try:
        _merge(root, newest, incoming)
    except BaseException:
        _run(root, "merge", "--abort")
        if _git(root, "rev-parse", "HEAD").decode().strip() == head:
            written = mine
        raise
    finally:
        write(root, written)
    return describe(mine, written, backup)


def _merge(root: Path, newest: str, incoming: set[str]) -> None:
    """Git refuses to merge over changes, so those in its way are first set back."""
    _git(root, "reset", "--quiet")
    for name in _untracked(root, incoming):
        (root / name).unlink()
    for name in incoming & _changed(root, "HEAD"):
        _git(root, "checkout", "HEAD", "--", name)
    who = ANYONE if _run(root, "var", "GIT_COMMITTER_IDENT").returncode else []
    if _run(root, *who, "merge", "--ff", "--no-edit", "-X", "theirs", newest).returncode:
        # All that can be left is a file that one side deleted. The other side's version stays.
        for name in _names(_git(root, "diff", "--name-only", "--diff-filter=U", "-z")):
            _git(root, "add", "--", name)
        _git(root, "rev-parse", "--verify", "MERGE_HEAD")
        _git(root, *who, "commit", "--no-edit")


def _untracked(root: Path, names: set[str]) -> set[str]:
    tracked = _names(_git(root, "ls-files", "-z"))
    return {name for name in names - tracked if (root / name).is_file()}


def _changed(root: Path, *versions: str) -> set[str]:
    return _names(_git(root, "diff", "--name-only", "--no-renames", "-z", *versions, "--"))


def _names(listing: bytes) -> set[str]:
    return set(filter(None, listing.decode().split("\0")))


def _show(root: Path, version: str, name: str) -> bytes | None:
    done = _run(root, "show", f"{version}:{name}")
    return None if done.returncode else done.stdout


def _git(root: Path, *words: str) -> bytes:
    if (done := _run(root, *words)).returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise CannotUpdate(f"`git {' '.join(words)}` failed, and your work is as it was. {cause}")
    return done.stdout


def _run(root: Path, *words: str) -> "subprocess.CompletedProcess[bytes]":
    command = ["git", "--literal-pathspecs", *words]
    return subprocess.run(command, cwd=root, capture_output=True, check=False)


if __name__ == "__main__":
    try:
        top = _git(Path.cwd(), "rev-parse", "--show-toplevel").decode().strip()
        print(*update_clone(Path(top)), sep="\n")
    except CannotUpdate as error:
        sys.exit(str(error))
