"""What a learner sees after a slip: an endless loop, a print, a helper file, a faulty function."""

import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from agentrl_lab.course import grading
from agentrl_lab.course.attempts import is_started, reset
from agentrl_lab.course.grading import grade
from agentrl_lab.course.record import current_verdict
from agentrl_lab.course.shell import LAUNCHER
from agentrl_lab.course.stubs import STUB_BODY
from agentrl_lab.runs import Run
from agentrl_lab.utils.files import write_text
from tests.course.test_learner import attempt, python, solve

RIGHT = "return reward + gamma * next_value * (not terminated)"


def test_an_endless_loop_fails_with_its_line_and_the_rest_is_graded(course):
    solve(course, "whiten")
    path = attempt(course, "td_target", "while True: pass")
    output = python("-m", "pytest", "labs/v0_1", "-k", "td_target or whiten")[1]
    assert "1 passed, 1 failed" in output
    assert f"td_target.py, line {len(path.read_bytes().splitlines())}: still running" in output


def test_catching_every_exception_does_not_keep_a_loop_alive(course, monkeypatch):
    monkeypatch.setattr(grading, "SECONDS", 0.2)
    body = "while True:\n        try: sum(range(99))\n        except Exception: pass"
    path = attempt(course, "td_target", body)
    assert "still running" in grade(course.exercises["td_target"], path).reasons[0]


@pytest.mark.parametrize(
    ("place", "line"),
    [
        ("labs/v0_1", "from my_helper import target"),
        ("labs/v0_1", "from .my_helper import target"),
        ("labs", "from my_helper import target"),
        ("labs", "from labs.my_helper import target"),
        ("notebooks", "from my_helper import target"),
        (".", "from my_helper import target"),
    ],
)
def test_a_helper_file_is_read_as_last_saved(course, place, line):
    path = attempt(course, "td_target", "return target(reward, next_value, terminated, gamma)")
    path.write_text(f"{line}\n{path.read_text(encoding='utf-8')}", encoding="utf-8")
    for body, state in ("return 0", "failed"), (RIGHT, "passed"):
        helper = f"def target(reward, next_value, terminated, gamma): {body}"
        write_text(course.root / place / "my_helper.py", helper)
        assert current_verdict(course.exercises["td_target"]).state == state


def test_resetting_a_stage_keeps_the_others(course):
    first, second = course.exercises["sample_groups"], course.exercises["row_advantages"]
    text = first.file.read_text(encoding="utf-8").replace(STUB_BODY, "    return 1\n")
    first.file.write_text(text, encoding="utf-8")
    assert reset(first).read_text(encoding="utf-8") == text
    assert not is_started(first.file, first.name) and is_started(second.file, second.name)


def test_resetting_a_stage_of_a_broken_file_keeps_the_others(course):
    broken = course.exercises["row_advantages"]
    text = broken.solution.read_text(encoding="utf-8").replace("view(-1, size)", "view(-1, size")
    broken.file.write_text(text, encoding="utf-8")
    reset(broken)
    stages = "sample_groups", "row_advantages", "grpo_update", "train_grpo"
    assert [is_started(broken.file, name) for name in stages] == [True, False, True, True]


def test_a_stop_an_endless_loop_and_an_unsaved_file_each_take_a_line_or_two(course):
    attempt(course, "td_target", "while True: pass")
    stopping = (
        "def reinforce_loss(*arguments, calls=[]):\n"
        "    calls.append(1)\n"
        "    if len(calls) == 3: raise KeyboardInterrupt\n"
        "    return reference.__wrapped__(*arguments)\n"
        "with lesson.swapping('reinforce_loss', reinforce_loss):\n"
        "    lesson.train('cartpole-reinforce', {'steps': 5, 'eval.limit': 2})"
    )
    cells = [
        "from agentrl_lab.course.lesson import Lesson; lesson = Lesson()\n"
        "from agentrl_lab.classic.reinforce import reinforce_loss as reference\n"
        "from agentrl_lab.course import grading; grading.SECONDS = 0.2",
        *["lesson.check('td_target')"] * 2,
        "from agentrl_lab.algos.returns import td_target; td_target(1, 1, False, 1)",
        stopping,
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, allow_errors=True, timeout=120).execute(cwd=course.root)
    _, first, again, endless, stopped = (cell.outputs for cell in notebook.cells)
    assert "Ctrl+S" not in str(first) and "Ctrl+S" in str(again)
    assert "still running" in endless[0].traceback[0]
    ((line,),) = (output.traceback for output in stopped if output.output_type == "error")
    assert line.startswith("Stopped cartpole-reinforce after 2 of 5 steps.")
    words = line.partition("agentrl-lab ")[2].split()
    assert python("-m", "agentrl_lab", *words)[0] == 0
    assert Run.open(words[-1]).summary["steps"] == 5


def test_after_the_launcher_a_printed_command_goes_through_it(tmp_path, cli, monkeypatch):
    monkeypatch.setenv(LAUNCHER, json.dumps(["python", str(tmp_path / "run.py")]))
    expected = f"python {Path('..', 'run.py')} train config.yaml"
    assert expected in cli("new", tmp_path / "agent")[1]


def test_in_a_notebook(course):
    attempt(course, "td_target", f"print('here'); {RIGHT}")
    faulty = attempt(course, "gae", "return rewards.mispelled")
    cells = [
        "from agentrl_lab.course.lesson import Lesson; lesson = Lesson()",
        "lesson.check('update_mean')",
        "from agentrl_lab.algos.returns import td_target\n"
        "for _ in range(1000): td_target(1, 1, False, 1)",
        "run = lesson.train('cartpole-reinforce', {'steps': 3, 'eval.limit': 2})",
        "lesson.train('cartpole-ppo', {'steps': 1, 'eval.limit': 2})",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, allow_errors=True).execute(cwd=course.root)
    _, unsaved, printing, training, failing = (cell.outputs for cell in notebook.cells)

    assert "not started" in str(unsaved) and "save" in str(unsaved).lower()
    assert str(printing).count("here") == 20 and "980 more times" in str(printing)
    assert (course.root / re.search('href="(.*?)"', str(training))[1]).is_file()
    assert "reinforce_loss" not in str(training)  # the footer names only what has been taught
    (lines,) = (output.traceback for output in failing if output.output_type == "error")
    assert len(lines) <= 3
    assert f"gae.py, line {len(faulty.read_bytes().splitlines())}" in " ".join(lines)


def test_a_new_project_works_as_it_stands(tmp_path, cli, monkeypatch):
    project = tmp_path / "my agent"
    assert cli("new", project)[0] == 0
    assert "is not empty" in cli("new", project)[1]
    monkeypatch.chdir(project)
    subprocess.run([sys.executable, "-P", "-m", "pytest", "-q"], check=True)
    assert cli("check-env", "config.yaml")[0] == 0
    assert cli("train", "config.yaml", "steps=2", "eval.limit=4", "--out", "runs/a")[0] == 0
    run = Run.open("runs/a")
    assert max(run.curve("grad_norm")[1]) > 0
    assert "The model tiny was trained with RL (GRPO)" in run.report.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_new_project_learns(tmp_path, cli, monkeypatch):
    cli("new", tmp_path)
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        assert cli("train", "config.yaml", f"seed={seed}", "--out", f"runs/{seed}")[0] == 0
        summary = Run.open(f"runs/{seed}").summary
        print(summary["before"], summary["after"], summary["seconds"])
        assert summary["after"] >= max(0.9, summary["before"] + 0.3)
