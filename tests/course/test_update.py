"""`agentrl-lab update` brings the new course and loses nothing of the learner's."""

import contextlib
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentrl_lab.course import moves, update, working_copy
from agentrl_lab.course.catalogue import PACKAGE
from agentrl_lab.course.migrations import migrate
from agentrl_lab.course.update import CannotUpdate, update_clone

ANSWER, LESSON, PAGE = "labs/v0_1/gae.py", "notebooks/zh/课 1.ipynb", "docs/page.md"


def git(folder, *words):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    return subprocess.check_output(["git", "-C", folder, *who, *words], stderr=subprocess.PIPE)


def notebook(*sources):
    cells = [{"cell_type": "markdown", "source": [text], "metadata": {}} for text in sources]
    edition = {update.STAMP: "new" if "B" in sources else "old"}
    return json.dumps({"cells": cells, "metadata": edition}, indent=1).encode()


def cells_in(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]


def commit(folder, files):
    update.write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")


@pytest.fixture
def clone(tmp_path):
    """A learner's clone with work in it. Its origin has since changed the same files."""
    if not shutil.which("git"):
        pytest.skip("it needs git")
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
    (clone.parent / "origin").rename(clone.parent / "nowhere")
    before = git(clone, "diff")
    with pytest.raises(CannotUpdate, match="your work is as it was"):
        update_clone(clone)
    assert git(clone, "diff") == before


@pytest.mark.parametrize("is_committed", [False, True])
def test_wherever_it_is_killed_the_answer_stays_and_the_next_one_finishes(clone, is_committed):
    if is_committed:
        commit(clone, {})
    for last in itertools.count():
        copy, steps = shutil.copytree(clone, clone.with_name(f"try {last}")), itertools.count()

        def dying(real, steps=steps, last=last):
            def step(*arguments, **options):
                is_a_question = arguments[1] in ("show", "rev-parse", "diff", "remote", "config")
                if not is_a_question and next(steps) >= last:  # so no clean-up runs either
                    raise KeyboardInterrupt
                return real(*arguments, **options)

            return step

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(update, "_run", dying(update._run))
            patch.setattr(Path, "replace", dying(Path.replace))
            update_clone(copy)
            break
        assert (copy / ANSWER).read_bytes() == b"my answer\r\n"
        update_clone(copy)
        assert_updated(copy)
        assert not git(copy, "diff", "--cached") and not git(copy, "rev-list", "HEAD..origin/HEAD")
    assert last > 15


def test_answers_that_the_last_release_left_in_a_backup_come_back(clone):
    stub, answer = b"def gae():\n    raise NotImplementedError\n", b"def gae():\n    return 1\n"
    commit(clone.parent / "origin", {ANSWER: stub})
    update_clone(clone)
    update.write(clone, {ANSWER: stub, f".agentrl/backups/update-9/{ANSWER}": answer})
    assert "Put back labs/v0_1/gae.py" in update_clone(clone)[0]
    assert (clone / ANSWER).read_bytes() == answer
    update.write(clone, {ANSWER: stub})
    assert update_clone(clone) == ["The course is already up to date."]


def test_a_notebook_that_the_learner_renamed_keeps_its_note(clone):
    git(clone, "mv", LESSON, "notebooks/mine.ipynb")
    commit(clone, {"notebooks/mine.ipynb": notebook("a", "b, with my note", "c")})
    update_clone(clone)
    assert cells_in(clone / "notebooks/mine.ipynb") == ["a", "b, with my note", "c"]
    assert cells_in(clone / LESSON) == ["a", "B", "c", "d"]


def test_an_open_notebook_that_is_saved_afterwards_gets_the_update_again(clone):
    still_open = (clone / LESSON).read_bytes()
    update_clone(clone)
    (clone / LESSON).write_bytes(still_open)
    update_clone(clone)
    assert_updated(clone)
    assert update_clone(clone) == ["The course is already up to date."]


@pytest.mark.parametrize("name", ["origin", "mine"])
def test_a_remote_of_their_own_hides_no_news(clone, name):
    git(clone.parent, "init", "-q", "--bare", "theirs")
    git(clone, "remote", "set-url" if name == "origin" else "add", name, clone.parent / "theirs")
    git(clone, "push", "-qu", name, "HEAD")
    update_clone(clone)
    assert_updated(clone)


def test_without_git_it_says_so(clone, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CannotUpdate, match="needs git"):
        update_clone(clone)


def test_a_changed_specification_is_shown(clone):
    stub = 'def gae(x):\n    """Add.\n\n    Use {}.\n    """\n'
    commit(clone.parent / "origin", {ANSWER: stub.format("floats").encode()})
    update_clone(clone)
    commit(clone.parent / "origin", {ANSWER: stub.format("tensors").encode()})
    heading = "The specification of gae, in labs/v0_1/gae.py, has changed:"
    assert update_clone(clone)[-3:] == [heading, "  -Use floats.", "  +Use tensors."]


def test_answers_and_notes_follow_what_the_course_moved(course, monkeypatch):
    root, old_cells = course.root, update.cell_digests(notebook("a", "b"))
    record = {"labs/v0_2/old_gae.py": {"to": ANSWER, "cells": []}}
    record["notebooks/old.ipynb"] = {"to": LESSON, "cells": old_cells}
    answer = course.exercise("gae").solution.read_bytes()
    files = {"labs/v0_2/old_gae.py": answer.replace(b"def gae(", b"def old_gae(")}
    files |= {"notebooks/old.ipynb": notebook("a", "my note", "b"), LESSON: notebook("a", "B")}
    update.write(root, files | {"moved.json": json.dumps(record).encode()})
    monkeypatch.setattr(moves, "RECORD", root / "moved.json")
    migrate(course, notebooks=True)
    assert (root / ANSWER).read_bytes() == answer
    assert cells_in(root / LESSON) == ["a", "B", "my note"]
    assert not any((root / old).exists() for old in record)

    update.write(root, {"labs/v0_2/old_gae.py": b"another answer"})
    migrate(course)
    assert (root / ANSWER).read_bytes() == answer
    assert [path.read_bytes() for path in root.glob(f"{ANSWER}.mine-*")] == [b"another answer"]


@pytest.mark.parametrize(("released", "folder"), [(True, ""), (False, ""), (False, "zh")])
def test_a_copy_takes_the_installed_course(tmp_path, monkeypatch, cli, released, folder):
    root = working_copy.lay_out(tmp_path / "copy").root
    lesson = root / "notebooks" / folder / "v0_1_8_ppo.ipynb"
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
