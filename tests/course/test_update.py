"""`agentrl-lab update` brings the new course and loses nothing of the learner's."""

import json
import shutil
import subprocess
import sys

import pytest

from agentrl_lab.course import update, working_copy
from agentrl_lab.course.catalogue import PACKAGE
from agentrl_lab.course.update import CannotUpdate, update_clone

ANSWER, LESSON, PAGE = "labs/v0_1/gae.py", "notebooks/课 1.ipynb", "docs/page.md"


def git(folder, *words):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    return subprocess.check_output(["git", "-C", folder, *who, *words], stderr=subprocess.PIPE)


def notebook(*sources):
    cells = [{"cell_type": "markdown", "source": [text], "metadata": {}} for text in sources]
    return json.dumps({"cells": cells}, indent=1).encode()


def cells_in(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]


def commit(folder, files):
    update.write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")


@pytest.fixture
def clone(tmp_path):
    """A learner's clone with work in it. Its origin has since changed the same files."""
    (origin := tmp_path / "origin").mkdir()
    git(origin, "init", "-q")
    start = {ANSWER: b"stub\n", LESSON: notebook("a", "b", "c"), PAGE: b"one\ntwo\n"}
    commit(origin, start | {"run.py": b"x = 1\n", "gone.py": b""})
    git(tmp_path, "clone", "-q", origin, "my clone")
    (origin / "gone.py").unlink()
    newer = {ANSWER: b"new stub\n", LESSON: notebook("a", "B", "c", "d"), PAGE: b"one\nTWO\n"}
    newer |= {"run.py": b"x = 2\n", "labs/v0_1/new.py": b"new\n", "notes.md": b"ours\n"}
    commit(origin, newer | {"update.py": (PACKAGE / "course" / "update.py").read_bytes()})
    work = {ANSWER: b"my answer\r\n", LESSON: notebook("a", "b", "my note", "c")}
    work |= {PAGE: b"one\ntwo, my note\n", "run.py": b"x = 3\n", "notes.md": b"my notes\n"}
    update.write(tmp_path / "my clone", work)
    return tmp_path / "my clone"


def assert_updated(clone):
    assert (clone / ANSWER).read_bytes() == b"my answer\r\n"
    assert cells_in(clone / LESSON) == ["a", "B", "my note", "c", "d"]
    assert {b"TWO", b"two, my note"} <= set((clone / PAGE).read_bytes().splitlines())
    assert (clone / "run.py").read_bytes() == b"x = 2\n"
    beside = sorted(path.read_bytes() for path in clone.glob("*.mine-*"))
    assert beside == [b"my notes\n", b"x = 3\n"]
    assert (clone / "labs/v0_1/new.py").exists() and not (clone / "gone.py").exists()


@pytest.mark.parametrize("kept", [[], ["add"], ["add", "commit"]], ids=["saved", "staged", "done"])
def test_a_clone_keeps_its_work_however_it_is_kept(clone, kept):
    for verb in kept:
        git(clone, verb, "-A" if verb == "add" else "-mMine")
    lines = update_clone(clone)
    assert_updated(clone)
    assert any("could not be merged, and is now run.py.mine-" in line for line in lines)
    assert (clone / ".agentrl/backups/update-1" / PAGE).read_bytes() == b"one\ntwo, my note\n"
    assert update_clone(clone) == ["The course is already up to date."]

    commit(clone.parent / "origin", {ANSWER: b"newest\n", LESSON: notebook("A", "B", "c", "d")})
    update_clone(clone)
    assert (clone / ANSWER).read_bytes() == b"my answer\r\n"
    assert cells_in(clone / LESSON) == ["A", "B", "my note", "c", "d"]


def test_the_first_step_of_a_clone_that_has_no_such_command(clone):
    git(clone, "fetch")
    script = git(clone, "show", "@{upstream}:update.py")
    assert script.isascii()  # PowerShell's pipes would spoil anything else
    subprocess.run([sys.executable, "-I", "-S", "-"], input=script, cwd=clone / "labs", check=True)
    assert_updated(clone)


def test_a_failed_fetch_changes_nothing(clone):
    git(clone, "remote", "set-url", "origin", clone.parent / "nowhere")
    before = git(clone, "diff")
    with pytest.raises(CannotUpdate, match="your work is as it was"):
        update_clone(clone)
    assert git(clone, "diff") == before


def test_a_stop_during_the_merge_loses_nothing(clone, monkeypatch):
    def stop(root, *_):
        git(root, "checkout", "--", ".")
        raise KeyboardInterrupt

    before = git(clone, "diff")
    monkeypatch.setattr(update, "_merge", stop)
    with pytest.raises(KeyboardInterrupt):
        update_clone(clone)
    assert git(clone, "diff") == before


@pytest.mark.parametrize("released", [False, True])
def test_a_copy_takes_the_installed_course(tmp_path, monkeypatch, cli, released):
    root = working_copy.lay_out(tmp_path / "copy").root
    lesson = root / "notebooks" / "v0_1_4_ppo.ipynb"
    newest = cells_in(lesson)
    # Turn it into an older copy: with another lesson and stub, and without a build.
    lesson.write_bytes(notebook(newest[0], "an old cell"))
    (root / ANSWER).write_bytes(b"old stub")
    (root / "labs/v0_3/build_grpo.py").unlink()
    (root / working_copy.MANIFEST).unlink()
    old = json.dumps(working_copy.manifest(root))
    known = tmp_path / "released.json" if released else root / working_copy.MANIFEST
    known.write_text(old, encoding="utf-8")
    monkeypatch.setattr(working_copy, "RELEASED_MANIFEST", tmp_path / "released.json")

    lesson.write_bytes(notebook(newest[0], "an old cell", "my note"))
    shutil.copy(root / "solutions/v0_1/gae.py", root / ANSWER)
    monkeypatch.chdir(root)
    assert cli("update")[0] == 0
    assert cells_in(lesson) == [*newest, "my note"]
    assert "1 passed" in cli("status")[1]
    assert (root / "labs/v0_3/build_grpo.py").exists()
    assert "matches the installed package" in cli("update")[1]
