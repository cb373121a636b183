"""From each release to the last commit, with every exercise answered and a note in every lesson."""

import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from agentrl_lab.course.catalogue import PACKAGE, Course

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("release", ["00e29d6", "7154f68"])]
ROOT = PACKAGE.parent
MIGRATE = """
from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.migrations import migrate
migrate(Course.find(), notebooks=True)
"""


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words])


def python(package, folder, *words):
    variables = os.environ | {"PYTHONPATH": str(package)}
    subprocess.run([sys.executable, *words], cwd=folder, env=variables, check=True)


def unpacked(version, folder):
    with tarfile.open(fileobj=io.BytesIO(git(ROOT, "archive", version))) as archive:
        archive.extractall(folder, filter="data")
    return folder


def cells(content):
    return ["".join(cell["source"]) for cell in json.loads(content)["cells"]]


def work_in(root):
    """Returns the names of the answers, and the notes."""
    answers, notes = [*root.glob("solutions/*/*.py")], []
    for path in answers:
        own = path.read_bytes() + b"# my answer\n"
        (root / "labs" / path.parent.name / path.name).write_bytes(own)
    for path in root.glob("notebooks/*.ipynb"):
        notebook = json.loads(path.read_bytes())
        notes.append(note := f"笔记 on {path.stem}")
        notebook["cells"].insert(3, {"cell_type": "markdown", "metadata": {}, "source": note})
        path.write_text(json.dumps(notebook), encoding="utf-8")
    return [path.name for path in answers], notes


def check(root, newest, answers, notes):
    places = {each.file.name: each.file for each in Course.find(root).exercises.values()}
    for name in answers:
        (path,) = root.glob(f"labs/*/{name}")
        assert path == places.get(name, path)  # a retired exercise's answer stays where it was
        assert path.read_bytes().endswith(b"# my answer\n")
    lessons = sorted(path.name for path in root.glob("notebooks/*.ipynb*"))
    assert lessons == sorted(path.name for path in newest.glob("notebooks/*.ipynb"))
    found = []
    for name in lessons:
        mine, fresh = (cells((each / "notebooks" / name).read_bytes()) for each in (root, newest))
        assert [cell for cell in mine if cell not in notes] == fresh, name
        found += [cell for cell in mine if cell in notes]
    assert sorted(found) == sorted(notes)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_clone(release, is_committed, tmp_path):
    origin, root = tmp_path / "origin", tmp_path / "my course"
    git(tmp_path, "clone", "-q", "--bare", ROOT, origin)
    newest = git(ROOT, "rev-parse", "HEAD").decode().strip()
    git(origin, "update-ref", "refs/heads/main", release)
    git(tmp_path, "clone", "-q", "--branch", "main", origin, root)
    work = work_in(root)
    if is_committed:
        git(root, "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qam", "Mine")
    git(origin, "update-ref", "refs/heads/main", newest)
    fresh = unpacked(newest, tmp_path / "newest")
    if release == "00e29d6":  # it has no such command
        python(root, root, fresh / "agentrl_lab" / "course" / "update.py")
    else:
        python(root, root, "-m", "agentrl_lab", "update")
    python(root, root, "-c", MIGRATE)  # as `start` and `status` do
    check(root, fresh, *work)


def test_a_copy(release, tmp_path):
    old, new = unpacked(release, tmp_path / "old"), unpacked("HEAD", tmp_path / "new")
    python(old, tmp_path, "-m", "agentrl_lab", "init", root := tmp_path / "my course")
    work = work_in(root)
    python(new, root, "-m", "agentrl_lab", "update")
    python(new, tmp_path, "-m", "agentrl_lab", "init", fresh := tmp_path / "fresh")
    check(root, fresh, *work)
