"""What a learner sees: grading, status, hints, reset, and training on their own code."""

import json
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from agentrl_lab.algos.returns import td_target
from agentrl_lab.course.attempts import is_started
from agentrl_lab.course.generate import MANIFEST, drift, generate
from agentrl_lab.course.grading import Verdict
from agentrl_lab.course.hints import all_hints
from agentrl_lab.course.mine import my_code
from agentrl_lab.course.record import fingerprint, record_verdict
from agentrl_lab.course.stubs import STUB_BODY, stub_text
from agentrl_lab.errors import UserError

SHORT_PPO = ["cartpole-ppo", "steps=1", "eval.limit=2", "envs=2"]


def attempt(course, name, line):
    exercise = course.exercises[name]
    source = stub_text(exercise).replace(STUB_BODY, f"    {line}\n")
    exercise.file.write_text(source, encoding="utf-8")
    return exercise.file


def solve(course, *names):
    for name in names:
        shutil.copy(course.exercises[name].solution, course.exercises[name].file)


def python(*words):
    command = [sys.executable, "-X", "utf8", *words]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def test_the_scorecard(course):
    solve(course, "update_mean")
    attempt(course, "td_target", "return reward + gamma * next_value")
    broken = attempt(course, "whiten", "return (values -")
    code, output = python("-m", "pytest", "labs/v0_1")
    assert code == 1
    assert "1 passed, 2 failed, 24 not started" in output
    assert "bootstrapped across a terminal step" in output
    assert f"whiten.py, line {len(broken.read_bytes().splitlines())}: SyntaxError" in output
    assert output.count("not started gae") == 1
    assert "Next: fill in labs/v0_1/epsilon_greedy.py" in output
    assert "Traceback" not in output and "NotImplementedError" not in output


def test_solutions_pass_without_counting_as_progress(course, cli):
    assert python("-m", "pytest", "labs/v0_1", "--solutions", "-k", "not train_")[0] == 0
    assert "0 passed, 0 failed, 27 not started" in cli("status")[1]


def test_status_grades_what_changed(course, cli):
    solve(course, *course.exercises)
    for exercise in course.exercises.values():
        if exercise.name not in ("gae", "may_see"):  # grading the builds would train them
            record_verdict(exercise, fingerprint(exercise), Verdict("passed"))
    assert "Every lab is complete" in cli("status")[1]
    assert "Grading" not in cli("status")[1]
    attempt(course, "gae", "return rewards")
    assert "Next: mend labs/v0_1/gae.py" in cli("status")[1]


def test_light_commands_import_neither_torch_nor_transformers(course):
    script = """if True:
        import sys
        from agentrl_lab.cli.main import app
        for words in ["--help"], ["status"], ["hint", "gae"], ["reset", "gae"]:
            app(words, standalone_mode=False)
        assert not {"torch", "transformers"} & set(sys.modules)
        import agentrl_lab.course.lesson, pytest
        app(["train", "cartpole-ppo", "steps=1", "--out", "run"], standalone_mode=False)
        assert pytest.main(["labs/v0_1", "--solutions", "-k", "not train_"]) == 0
        assert "transformers" not in sys.modules
    """
    code, output = python("-c", script)
    assert code == 0, output


def test_hints_come_before_the_solution(course, cli):
    outputs = [cli("hint", "gae")[1] for _ in range(4)]
    assert [output.count("Hint ") for output in outputs] == [1, 2, 3, 3]
    assert ["solutions/v0_1/gae.py" in output for output in outputs] == [False] * 3 + [True]
    assert cli("hint", "gea") == (2, "Error: There is no exercise 'gea'. Did you mean 'gae'?\n")


def test_reset_keeps_every_version(course, cli):
    for number in (1, 2):
        path = attempt(course, "gae", f"return {number}")
        assert cli("reset", "gae")[0] == 0
        assert not is_started(path)
    backups = sorted((course.root / ".agentrl" / "backups").iterdir())
    assert [backup.read_bytes().split()[-1] for backup in backups] == [b"1", b"2"]


@pytest.mark.parametrize(
    ("line", "started"),
    [
        ("raise NotImplementedError  # thinking about it", False),
        ("x = 1\n    raise NotImplementedError", True),
        ("raise NotImplementedError\ntd_target = lambda *a: 0", True),
        ("pass", True),
        ("return (", True),
    ],
)
def test_what_counts_as_started(course, line, started):
    assert is_started(attempt(course, "td_target", line)) == started


def test_a_stub_saved_by_a_windows_editor_is_still_a_stub(course):
    path = course.exercises["gae"].file
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert not is_started(path)


def test_my_code_replaces_only_within_its_block(course):
    attempt(course, "td_target", "return 42.0")
    attempt(course, "gae", "return (")  # broken, but not needed here
    with my_code():
        assert td_target(1, 1, False, 1) == 42
    assert td_target(1, 1, False, 1) == 2


@pytest.mark.parametrize("line", ["return (", "return 1 / 0", "x = 1; raise NotImplementedError"])
def test_a_broken_attempt_is_never_replaced(course, line):
    attempt(course, "td_target", line)
    with my_code(), pytest.raises(UserError, match=r"Your td_target .* td_target.py, line \d+"):
        td_target(1, 1, False, 1)


def test_training_with_mine_runs_the_learners_function(course, cli):
    attempt(course, "ppo_update", "return None")
    code, output = cli("train", *SHORT_PPO, "--out", "mine", "--mine")
    assert code == 0
    assert "fail their tests, and will run as they are: ppo_update" in output
    assert "Your code: ppo_update. Reference code: gae." in output
    summary = json.loads((course.root / "mine" / "summary.json").read_bytes())
    assert summary["after"] == summary["before"]
    assert "Your code" not in cli("train", *SHORT_PPO, "--out", "reference")[1]


def test_a_wrong_result_that_breaks_training_points_at_the_exercise(course, cli):
    attempt(course, "gae", "return None")
    code, output = cli("train", *SHORT_PPO, "--out", "mine", "--mine")
    assert code == 2
    assert "after calling your gae" in output


def test_a_notebook_picks_up_an_edit_without_a_restart(course):
    edit = "open('labs/v0_1/td_target.py', 'w').write('def td_target(*a): return {}');"
    sources = [
        "from agentrl_lab.course.lesson import Lesson\nlesson = Lesson()\nlesson = Lesson()",
        "from agentrl_lab.algos.returns import td_target\nprint(td_target(1, 1, False, 1))",
        *(edit.format(7), "print(td_target(1, 1, False, 1))"),
        *(edit.format(8), "print(td_target(1, 1, False, 1))"),
        "lesson.check('td_target')",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    NotebookClient(notebook, timeout=120).execute(cwd=course.root)
    texts = ["".join(o.get("text", "") for o in cell.outputs) for cell in notebook.cells]
    assert texts[1] == "2\n"  # td_target has not been taught yet
    assert texts[3] == "7\n[Your code: td_target. Reference code: none.]\n"
    assert texts[5].startswith("8\n")
    assert texts[6].startswith("td_target: failed.")


def test_generated_files_are_current_whatever_the_learner_did(course):
    path = attempt(course, "gae", "return 'mine'")
    assert drift(course) == []
    assert generate(course) == ["labs/v0_1/gae.py"]
    assert b"'mine'" in path.read_bytes()


def test_drift_is_found_and_mended(course):
    from agentrl_lab.course.attempts import digest

    gae, manifest = course.exercises["gae"], course.root / MANIFEST
    gae.file.write_bytes(b"an older stub")
    older = json.loads(manifest.read_bytes()) | {"gae": digest(b"an older stub")}
    manifest.write_text(json.dumps(older), encoding="utf-8")
    gae.solution.unlink()
    assert drift(course) == ["the stub of gae is out of date", "the solution of gae is out of date"]
    assert generate(course) == drift(course) == []
    assert not is_started(gae.file)


@pytest.mark.parametrize(
    ("solved", "notebook"), [(0, "v0_0_map"), (1, "v0_1_1_bandits"), (4, "v0_1_2_mdps")]
)
def test_start_opens_the_next_notebook(course, cli, monkeypatch, solved, notebook):
    solve(course, *list(course.exercises)[:solved])
    cli("status")
    launched, popen = [], subprocess.Popen

    def record(command, **options):
        launched.extend(command)
        return popen([sys.executable, "-c", ""], **options)

    monkeypatch.setattr(subprocess, "Popen", record)
    assert cli("start", "--", "--no-browser")[0] == 0
    assert f"--LabApp.default_url=/lab/tree/notebooks/{notebook}.ipynb" in launched
    assert launched[-1] == "--no-browser"
    for options, folder in (["--language", "zh"], "zh/"), ([], "zh/"), (["--language", "en"], ""):
        assert f"Opening notebooks/{folder}{notebook}.ipynb" in cli("start", *options)[1]
        assert f"taught in notebooks/{folder}v0_1_" in cli("status")[1]


def test_both_editions_share_the_count_of_hints(course, cli, monkeypatch):
    english, chinese = (all_hints(course.exercises["gae"], each) for each in ("en", "zh"))
    assert english[0] in cli("hint", "gae")[1]
    (course.root / "notebooks" / "zh").mkdir(parents=True)
    monkeypatch.chdir("notebooks/zh")
    assert f"Hint 2 of 3: {chinese[1]}" in cli("hint", "gae")[1]
    assert not chinese[1].isascii()
