"""A run folder that a release wrote reports, evaluates and resumes."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from agentrl_lab.errors import UserError
from agentrl_lab.runs import Run
from agentrl_lab.runs.writer import best_checkpoint
from agentrl_lab.train import evaluate, train
from agentrl_lab.train.resolve import RECIPES

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = [FIXTURES / release / "runs" for release in ("00e29d6", "7154f68")]
LISTED = {runs: json.loads((runs / "commands.json").read_bytes()) for runs in RELEASES}
COMMANDS = {name: command for listed in LISTED.values() for name, command in listed.items()}
RELEASED = {name: Run(runs / name) for runs, listed in LISTED.items() for name in listed}


def work_in_a_copy(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(runs, tmp_path / "runs"))
    monkeypatch.setattr("agentrl_lab.runs.report._chart", lambda rows, name: "")


@pytest.fixture(params=COMMANDS)
def run(request, tmp_path, monkeypatch):
    work_in_a_copy(RELEASED[request.param].path.parent, tmp_path, monkeypatch)
    return Run.open(request.param)


def repeat(cli, run, *words):
    command = COMMANDS[run.path.name].split()
    code, output = cli("train", *command, *words, "--out", run.path, "--resume")
    assert code == 0, output
    return output


def stop_after_step_2(run):
    for name in "summary.json", "evaluation.json", "checkpoints/step_000003.pt":
        (run.path / name).unlink(missing_ok=True)
    shutil.rmtree(run.path / "model")


def assert_the_last_step_is_the_releases(run):
    released = RELEASED[run.path.name].metrics[-1]
    del released["seconds"]
    error = 0.06 if run.path.name == "code" else 1e-4  # its sandbox words errors otherwise now
    assert {name: run.metrics[-1][name] for name in released} == pytest.approx(released, abs=error)


def test_it_reports_and_evaluates(run, cli):
    assert cli("report", run.path)[0] == cli("rollouts", run.path)[0] == 0
    assert "Held-out" in run.report.read_text(encoding="utf-8")
    figures, released = evaluate(run.path).figures, run.summary["eval_after"]
    assert {name: figures[name] for name in released} == pytest.approx(released, abs=1e-4)


def test_it_goes_on_as_the_release_did(run, cli):
    stop_after_step_2(run)
    assert "from the checkpoint of step 2" in repeat(cli, run)
    assert_the_last_step_is_the_releases(run)
    assert "already finished" in repeat(cli, run)


def test_it_can_be_made_longer(run, cli):
    repeat(cli, run, "steps=4")
    assert (run.summary["steps"], run.metrics[:3]) == (4, RELEASED[run.path.name].metrics)


def test_it_keeps_its_own_config_when_the_recipe_has_changed(run, cli, monkeypatch, tmp_path):
    name = COMMANDS[run.path.name].split()[0]
    if name not in RECIPES:
        pytest.skip("it has a file of its own, and no recipe")
    recipe = yaml.safe_load(RECIPES[name].read_text(encoding="utf-8"))
    recipe.get("tiny", recipe)["optim"] = {"lr": 0.5, "warmup": 7}
    (tmp_path / "changed.yaml").write_text(yaml.safe_dump(recipe), encoding="utf-8")
    monkeypatch.setitem(RECIPES, name, tmp_path / "changed.yaml")
    stop_after_step_2(run)
    repeat(cli, run)
    assert_the_last_step_is_the_releases(run)
    assert run.config["optim"] == RELEASED[run.path.name].config["optim"]


@pytest.mark.parametrize("run", ["best"], indirect=True)
def test_its_best_weights_outlive_an_edit_of_the_reward(run, cli):
    released = best_checkpoint(run)
    with Path("letters.py").open("a", encoding="utf-8") as file:
        file.write("# a comment\n")
    repeat(cli, run, "steps=4", "optim.lr=1e-9")
    assert run.summary["best"] == RELEASED["best"].summary["best"]
    kept = best_checkpoint(run)["network"]
    assert all(kept[name].equal(weight) for name, weight in released["network"].items())


def test_a_run_of_python_objects_goes_on_when_it_is_given_them_again(tmp_path, monkeypatch):
    def letters(attempt):
        return len(attempt.response) / 10

    work_in_a_copy(RELEASES[1], tmp_path, monkeypatch)
    run, rows = (
        Run.open("objects"),
        [{"question": f"What is {n}+1?", "answer": n + 1} for n in range(20)],
    )
    with pytest.raises(UserError, match="letters was passed from Python"):
        evaluate(run.path)
    assert evaluate(run.path, {"reward": letters}).figures["reward"] == run.summary["after"]
    last = run.metrics[-1]
    stop_after_step_2(run)
    train(
        run.path / "config.yaml", {"reward": letters, "data.train": rows}, out=run.path, resume=True
    )
    assert run.metrics[-1]["grad_norm"] == pytest.approx(last["grad_norm"], abs=1e-4)
