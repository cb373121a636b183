import json
import subprocess
import sys

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from agentrl_lab.course.catalogue import PACKAGE
from agentrl_lab.course.notebooks import SETUP
from agentrl_lab.errors import UserError
from website.cells import for_reading
from website.faults import faults
from website.hosted import Repository, for_hosting
from website.sources import write_sources


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/Ada/rl.lab",
        "https://ada:secret@github.com/Ada/rl.lab.git\n",
        "git@github.com:Ada/rl.lab.git",
        "ssh://git@github.com/Ada/rl.lab/",
    ],
)
def test_a_hosted_lesson_needs_no_editing_and_holds_no_secret(address, tmp_path):
    repository = Repository.find(address, tmp_path)
    (cell,) = for_hosting(new_notebook(cells=[new_code_cell(SETUP)]), repository, "en").cells
    assert cell.source.startswith('REPOSITORY = "https://github.com/Ada/rl.lab.git"')
    assert repository.site == "https://ada.github.io/rl.lab/"
    buttons = repository.buttons("notebooks/a.ipynb").values()
    assert all(to.endswith("/Ada/rl.lab/blob/gh-pages/notebooks/a.ipynb") for to in buttons)


def test_another_host_gets_no_buttons(tmp_path):
    assert Repository.find(None, tmp_path) is None
    with pytest.raises(UserError, match="OWNER/NAME"):
        Repository.find('https://github.com/a/b"; import os', tmp_path)


def test_drawing_is_folded_but_an_experiment_is_not():
    output = new_output("stream", text="1\n")
    drawing = new_code_cell(
        "lesson = Lesson()\nx = 1\naxes = panels()\nplt.show()", outputs=[output]
    )
    training = new_code_cell("axes = panels()\naxes.plot(lesson.build(f))")
    cells = [new_markdown_cell("# A\n"), new_code_cell(SETUP), drawing, training]
    _, set_up, work, folded, whole = for_reading(new_notebook(cells=cells), {}).cells
    assert (set_up.source, set_up.metadata) == ("lesson = Lesson()", folded.metadata)
    assert (work.source, work.metadata, whole.metadata) == ("x = 1", {}, {})
    assert (folded.metadata.tags, folded.outputs) == (["hide-input"], [output])


def test_a_games_picture_gets_its_replay_in_which_text_stays_text():
    game = json.dumps({"log": [{"text": "<script>"}], "title": "A game"})
    picture = new_output("display_data", {"text/plain": "picture"}, metadata={"replay": game})
    cells = [new_markdown_cell("# A\n"), new_code_cell("show()", outputs=[picture])]
    replay = for_reading(new_notebook(cells=cells), {}).cells[1].outputs[1].data["text/html"]
    assert "&lt;script&gt;" in replay and "<script>" not in replay


@pytest.mark.parametrize(
    ("html", "fault"),
    [
        ('<a href="b.html#%E7%9B%AE">a</a><a href="https://example.com">b</a><pre>$x_1$</pre>', ""),
        ('<a href="c.html">a</a>', "leads nowhere"),
        ('<a href="b.html#gone">a</a>', "names no heading"),
        ('<script src="//example.com/a.js"></script>', "from another host"),
        ("<p>$x_1$</p>", "not typeset"),
    ],
)
def test_each_fault_of_a_page_is_found(tmp_path, html, fault):
    (tmp_path / "a.html").write_text(html, encoding="utf-8")
    (tmp_path / "b.html").write_text('<h1 id="目">b</h1>', encoding="utf-8")
    assert [fault in line for line in faults(tmp_path)] == [True] * bool(fault)


def test_an_answer_is_not_published(course, tmp_path):
    course.exercises["gae"].file.write_text("secret = 1", encoding="utf-8")
    write_sources(course.root, ["labs/v0_1/gae.py"], tmp_path)
    page = (tmp_path / "labs/v0_1/gae.py.html").read_text(encoding="utf-8")
    assert "NotImplementedError" in page and "secret" not in page


@pytest.mark.site
@pytest.mark.parametrize(("formula", "is_good"), [(r"\frac12", True), (r"\fraction", False)])
def test_a_bad_formula_fails_the_build(tmp_path, formula, is_good):
    (tmp_path / "index.md").write_text(f"# A\n\n${formula}$\n", encoding="utf-8")
    command = [sys.executable, "-m", "sphinx", "-qW", "-c", "website", tmp_path, tmp_path / "out"]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, encoding="utf-8")
    assert (done.returncode == 0, "Undefined control" not in done.stderr) == (is_good, is_good)


@pytest.mark.site
def test_a_folder_of_other_things_is_left_alone(tmp_path):
    from website.__main__ import build

    (tmp_path / "mine.txt").touch()
    with pytest.raises(UserError, match="holds something else"):
        build(tmp_path, None)
