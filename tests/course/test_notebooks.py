import os
import shutil
import subprocess
import sys
import venv

import nbformat
import pytest

from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.course.displays import MARKED, show_tokens
from agentrl_lab.course.graphs import stamp
from agentrl_lab.course.notebooks import (
    SETUP,
    cells_digest,
    has_edits,
    read_source,
    with_new_prose,
)
from agentrl_lab.course.update import STAMP

COURSE = Course.find(PACKAGE)
NAMES = sorted(path.stem for path in (COURSE.root / "notebooks" / "src").glob("*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_the_source_checks_its_exercises_in_order(name):
    source = (COURSE.root / "notebooks" / "src" / f"{name}.py").read_text(encoding="utf-8")
    exercises = [e.name for e in COURSE.exercises.values() if e.notebook == name]
    places = [source.index(f'lesson.check("{exercise}")') for exercise in exercises]
    assert places == sorted(places)


@pytest.mark.parametrize("name", NAMES)
def test_the_built_notebook_is_current_executed_and_small(name):
    path = COURSE.root / "notebooks" / f"{name}.ipynb"
    built = nbformat.read(path, as_version=4) if path.exists() else None
    # JupyterLab adds `language_info` on saving, and the builder never does.
    if built is None or has_edits(path) or "language_info" in built.metadata:
        pytest.skip("a learner has worked in this notebook")
    source = read_source(path.parent / "src" / f"{name}.py")
    assert built.metadata[STAMP] == cells_digest(source)
    code = [cell for cell in built.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code)
    outputs = [output for cell in code for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert path.stat().st_size < 400_000


def test_new_prose_keeps_the_outputs_but_new_code_does_not(tmp_path):
    source, built = tmp_path / "a.py", tmp_path / "a.ipynb"
    source.write_text("# %% [markdown]\n# Old\n\n# %%\n1 + 1\n", encoding="utf-8")
    notebook, status = read_source(source), "[Your code: none. Reference code: gae.]\n"
    notebook.cells[2].outputs = [nbformat.v4.new_output("stream", text=f"2\n{status}")]
    nbformat.write(notebook, built)
    source.write_text("# %% [markdown]\n# New\n\n# %%\n1 + 1\n", encoding="utf-8")
    prose, _, code = with_new_prose(built, source).cells
    assert (prose.source, code.outputs[0].text) == ("New", "2\n")
    source.write_text("# %% [markdown]\n# New\n\n# %%\n1 + 2\n", encoding="utf-8")
    assert with_new_prose(built, source) is None


def test_coloured_tokens_stay_text(tiny):
    ids = [*tiny.chat.plain("<b>"), tiny.chat.end_of_turn]
    page = show_tokens(tiny.chat, ids, [False] * (len(ids) - 1) + [True]).data
    assert page.count(MARKED) == 1
    assert "&lt;|im_end|&gt;" in page and "><<" not in page


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
def test_the_setup_cell_fetches_the_course_once(tmp_path):
    """On a stand-in repository with nothing to install, and a Python that lacks the course."""
    origin, home = tmp_path / "origin 源", tmp_path / "home"
    (origin / "requirements").mkdir(parents=True)
    (origin / "requirements" / "base.txt").write_text("pip", encoding="utf-8")
    (origin / "fetched.py").write_text("print('first')", encoding="utf-8")
    (origin / "agentrl_lab" / "course").mkdir(parents=True)
    for name in ("__init__.py", "course/__init__.py", "course/hosted.py"):
        shutil.copy(PACKAGE / name, origin / "agentrl_lab" / name)
    git = ["git", "-C", origin, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], check=True)

    def run(repository, *options):
        cell = SETUP.replace('REPOSITORY = ""', f"REPOSITORY = {repository!r}")
        variables = os.environ | {"HOME": str(home), "USERPROFILE": str(home), "PIP_NO_INDEX": "1"}
        command = [sys.executable, "-I", *options, "-c", f"{cell}\nimport fetched"]
        return subprocess.run(command, env=variables, capture_output=True, encoding="utf-8")

    assert "Set REPOSITORY" in run("", "-S").stderr
    assert run(origin.as_uri()).stdout.endswith("\nfirst\n")
    (home / "agentrl-lab" / "fetched.py").write_text("print('edited!')", encoding="utf-8")
    assert run(origin.as_uri()).stdout.endswith("\nedited!\n")


@pytest.mark.slow
def test_the_setup_cell_on_a_host_with_an_older_torch(tmp_path):
    """As on Colab. It downloads several gigabytes, and clones the last commit."""
    venv.create(tmp_path / "host", with_pip=True)
    python = tmp_path / "host" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    host = ["torch==2.9.1", "torchvision==0.24.1", "numpy==2.0.2", "ipykernel==6.17.1"]
    subprocess.run([python, "-m", "pip", "install", "-q", *host], check=True)
    cell = SETUP.replace('REPOSITORY = ""', f"REPOSITORY = {COURSE.root.as_uri()!r}")
    cell += "\nfrom agentrl_lab.train import train\nimport torchvision"
    cell += "\nassert train('rlvr', out='run').summary['after'] > 0.85"
    home = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    subprocess.run([python, "-I", "-c", cell], env=os.environ | home, check=True)
    installed = subprocess.check_output([python, "-m", "pip", "freeze"], encoding="utf-8")
    assert set(host) <= set(installed.split())


@pytest.mark.parametrize("source", sorted(COURSE.root.glob("notebooks/diagrams/*.dot")))
def test_each_diagram_is_drawn_from_its_source(source):
    picture = source.with_suffix(".svg").read_text(encoding="utf-8")
    assert picture.endswith(stamp(source.read_text(encoding="utf-8")))
