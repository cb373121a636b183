"""Bring the newest course into a learner's folder, and keep their answers and notes.

A clone that is older than `agentrl-lab update` pipes this file into Python. So it is ASCII, and
uses the standard library alone.

Each file goes from the learner's version straight to its final one, and the update is recorded
last. So wherever it is stopped, nothing is lost, and running it again finishes it.
"""

import ast
import difflib
import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ANSWER = re.compile(r"labs/[^/]+/(?!test_|conftest)[^/]+\.py")
ANYONE = ["-c", "user.name=AgentRL-Lab learner", "-c", "user.email=learner@example.com"]
STAMP = "agentrl_lab_cells"  # in a notebook's metadata: which edition of the lesson it came from
WHOLE = ".whole"  # marks a backup that holds nothing which is still to be put back
Files = dict[str, bytes]  # by their paths from the course's folder, with / between the parts


class CannotUpdate(Exception):
    """The learner's work is as it was."""


def digest(content: bytes) -> str:
    """A fingerprint that does not depend on the system's line endings."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def cell_digests(notebook: bytes) -> list[str]:
    return [digest("".join(cell["source"]).encode()) for cell in json.loads(notebook)["cells"]]


def is_older(mine: bytes, new: bytes) -> bool:
    """Whether a notebook is of another edition, as when an open one is saved after an update."""
    try:
        stamps = [json.loads(each)["metadata"][STAMP] for each in (mine, new)]
    except (ValueError, KeyError, TypeError):
        return False
    return bool(stamps[0] != stamps[1])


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
    write(folder := next(each for each in folders if not each.exists()), {WHOLE: b""} | files)
    return folder


def write(root: Path, files: Files) -> None:
    """Each file is whole or untouched. A copy beside one is written before it is replaced."""
    for name in sorted(files, reverse=True):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch := path.with_name(f".{path.name}.new")).write_bytes(files[name])
        scratch.replace(path)


def describe(mine: Files, written: Files, backup: Path) -> list[str]:
    lines = ["The course is up to date."]
    if mine:
        lines.append(
            f"Files that both you and the update changed: {len(mine)}. Your work in them is kept."
        )
        lines.append(f"{backup} has them as they were.")
    beside = (name for name in written if name not in mine and ".mine-" in name)
    return lines + [f"Your version could not be merged, and is now {name}" for name in beside]


def changed_specifications(name: str, old: bytes, new: bytes | None) -> list[str]:
    """An answer keeps its old docstring, so the learner would never see the new one."""
    if new is None or not ANSWER.fullmatch(name):
        return []
    before, after, lines = _specifications(old), _specifications(new), []
    for function in before:
        if function in after and before[function] != after[function]:
            changes = [*difflib.unified_diff(before[function], after[function], n=0, lineterm="")]
            lines.append(f"The specification of {function}, in {name}, has changed:")
            lines += [f"  {line}" for line in changes[2:] if not line.startswith("@@")]
    return lines


def _specifications(source: bytes) -> dict[str, list[str]]:
    try:
        functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError):
        return {}
    return {
        each.name: [f"({ast.unparse(each.args)})", *(ast.get_docstring(each) or "").splitlines()]
        for each in functions
    }


def is_clone(root: Path) -> bool:
    return (root / "run.py").exists() and (root / ".git").exists()


def update_clone(root: Path) -> list[str]:
    """Fetch and merge. The learner's work may be committed, staged or only saved."""
    if _ask(root, "rev-parse", "--quiet", "--verify", "MERGE_HEAD"):
        raise CannotUpdate("A merge is under way. Finish it, or run `git merge --abort`.")
    lines, failures, sources = _put_back_answers(root), [], _sources(root)
    for source, branch in sources:
        try:
            _git(root, "fetch", "--", source, branch)
        except CannotUpdate as error:
            failures.append(str(error))
            continue
        lines += _bring_in(root, _ask(root, "rev-parse", "FETCH_HEAD"))
    if len(failures) == len(sources):
        raise CannotUpdate(failures[0])
    return lines or ["The course is already up to date.", *failures]


def _sources(root: Path) -> list[tuple[str, str]]:
    """Where the course may be, each with its branch. `origin` may now be the learner's own."""
    remote, _, branch = _ask(root, "rev-parse", "--abbrev-ref", "@{upstream}").partition("/")
    sources = [("origin", branch if remote == "origin" else "HEAD")]
    if _ask(root, "remote", "get-url", "upstream"):
        sources.append(("upstream", "HEAD"))
    cloned = re.search("^clone: from (.+)", _ask(root, "reflog", "--format=%gs"), re.MULTILINE)
    if first := _ask(root, "config", "agentrl.course") or (cloned and cloned[1]):
        _git(root, "config", "agentrl.course", first)  # since git forgets it after 90 days
        known = re.sub(r"[^\s/@]+@", "", _ask(root, "remote", "--verbose"))  # as git noted it
        sources += [] if f"\t{first} " in known else [(first, "HEAD")]
    return sources


def _bring_in(root: Path, newest: str) -> list[str]:
    if not (base := _ask(root, "merge-base", "HEAD", newest)):
        return []  # another project altogether
    incoming = _changed(root, base, newest)
    edited = _changed(root, base) | (incoming - _names(_git(root, "ls-files", "-z")))
    present = {name: (root / name).read_bytes() for name in edited if (root / name).is_file()}
    mine: Files = {}
    written: Files = {}
    news: list[str] = []
    for name, content in sorted(present.items()):
        is_notebook = name.endswith(".ipynb")
        if name not in incoming and not is_notebook:
            continue
        old, new = (_show(root, version, name) for version in (base, newest))
        # A source that lags behind another must not take a notebook back to its own edition.
        is_stale = is_notebook and is_older(content, _show(root, "HEAD", name) or b"")
        if name not in incoming and not (is_stale and old and is_older(content, old)):
            continue
        if new is None or digest(content) != digest(new):
            old_cells = cell_digests(old) if old and is_notebook else []
            old_cells += cells_ever(root, base, name) if is_stale else []
            mine[name] = content
            written |= combine(name, content, new, old_cells, old)
            news += changed_specifications(name, old or content, new)
    if not (incoming or written):
        return []
    backup = back_up(root, mine)
    write(root, written)
    if incoming:
        _merge(root, base, newest, incoming, incoming - written.keys())
    return describe(mine, written, backup) + news


def cells_ever(root: Path, version: str, name: str) -> list[str]:
    """The cells of every edition of a notebook, up to this version."""
    commits = _ask(root, "rev-list", version, "--", name).split()
    editions = filter(None, (_show(root, commit, name) for commit in commits))
    return sorted({cell for edition in editions for cell in cell_digests(edition)})


def _merge(root: Path, base: str, newest: str, incoming: set[str], untouched: set[str]) -> None:
    """`git merge` would clear the learner's files first, and guess at what they had renamed."""
    head, index = _ask(root, "rev-parse", "HEAD"), root / ".agentrl" / "update.index"
    index.with_suffix(".index.lock").unlink(missing_ok=True)  # from an update that was killed
    _git(root, "read-tree", head, index=index)
    paths = "--pathspec-from-file=-", "--pathspec-file-nul"
    _git(root, "reset", "--quiet", newest, *paths, index=index, names=incoming)
    kept = untouched & _names(_git(root, "ls-files", "-z", index=index))
    with tempfile.TemporaryDirectory(dir=index.parent) as scratch:
        there = f"--prefix={Path(scratch).relative_to(root).as_posix()}/"
        _git(root, "checkout-index", there, "-z", "--stdin", index=index, names=kept)
        for name in untouched - kept:
            (root / name).unlink(missing_ok=True)
        for name in sorted(kept):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).replace(root / name)
    merged, tree = newest, _git(root, "write-tree", index=index).decode().strip()
    if base != head:
        who = [] if _ask(root, "var", "GIT_COMMITTER_IDENT") else ANYONE
        parents = "-p", head, "-p", newest, "-m", "Update the course"
        merged = _git(root, *who, "commit-tree", *parents, tree).decode().strip()
    _git(root, "read-tree", tree)
    _git(root, "update-ref", "-m", "Update the course", "HEAD", merged, head)


def _put_back_answers(root: Path) -> list[str]:
    """If release 1.0.0's update was stopped, it left answers in its backup alone."""
    backups, lines = root / ".agentrl" / "backups", []
    for folder in sorted(backups.glob("update-*"), key=lambda each: -each.stat().st_mtime):
        if (folder / WHOLE).exists():
            continue
        for answer in folder.glob("labs/*/*.py"):
            name, own = answer.relative_to(folder).as_posix(), answer.read_bytes()
            was_reset = (backups / answer.name).exists()
            if not was_reset and _is_stub(root / name) and not _is_stub(answer):
                write(root, {name: own})
                lines.append(f"Put back {name}, which a stopped update had left in {folder}.")
        write(folder, {WHOLE: b""})
    return lines


def _is_stub(path: Path) -> bool:
    """Whether each of its functions still has only a docstring and a `raise`."""
    try:
        bodies = [
            n.body for n in ast.parse(path.read_bytes()).body if isinstance(n, ast.FunctionDef)
        ]
    except (OSError, SyntaxError, ValueError):
        return False
    return bool(bodies) and all(len(b) <= 2 and isinstance(b[-1], ast.Raise) for b in bodies)


def _changed(root: Path, *versions: str) -> set[str]:
    return _names(_git(root, "diff", "--name-only", "--no-renames", "-z", *versions, "--"))


def _names(listing: bytes) -> set[str]:
    return set(filter(None, listing.decode().split("\0")))


def _show(root: Path, version: str, name: str) -> bytes | None:
    done = _run(root, "show", f"{version}:{name}")
    return None if done.returncode else done.stdout


def _ask(root: Path, *words: str) -> str:
    """Git's answer, or nothing if it has none."""
    return "" if (done := _run(root, *words)).returncode else done.stdout.decode().strip()


def _git(root: Path, *words: str, index: Path | None = None, names: Iterable[str] = ()) -> bytes:
    if (done := _run(root, *words, index=index, names=names)).returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise CannotUpdate(f"`git {' '.join(words)}` failed, and your work is as it was. {cause}")
    return done.stdout


def _run(
    root: Path, *words: str, index: Path | None = None, names: Iterable[str] = ()
) -> "subprocess.CompletedProcess[bytes]":
    """`index` takes the place of git's own, and `names` are its input."""
    command, given = ["git", "--literal-pathspecs", *words], "\0".join(names).encode()
    env = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        return subprocess.run(command, cwd=root, env=env, input=given, capture_output=True)
    except FileNotFoundError as error:
        raise CannotUpdate("This needs git, which is not installed: https://git-scm.com") from error


if __name__ == "__main__":
    try:
        top = _git(Path.cwd(), "rev-parse", "--show-toplevel").decode().strip()
        print(*update_clone(Path(top)), sep="\n")
    except CannotUpdate as error:
        sys.exit(str(error))
