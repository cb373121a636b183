"""A run folder that a release wrote reports, evaluates and resumes."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from agentrl_lab.runs import Run
from agentrl_lab.train import evaluate
from agentrl_lab.train.resolve import RECIPES

RUNS = Path(__file__).parents[1] / "fixtures" / "00e29d6" / "runs"
COMMANDS = json.loads((RUNS / "commands.json").read_text(encoding="utf-8"))


@pytest.fixture(params=COMMANDS)
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RUNS, tmp_path / "runs"))
    monkeypatch.setattr("agentrl_lab.runs.report._chart", lambda rows, name: "")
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
    released = Run(RUNS / run.path.name).metrics[-1]
    del released["seconds"]
    assert {name: run.metrics[-1][name] for name in released} == pytest.approx(released, abs=1e-4)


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
    assert (run.summary["steps"], run.metrics[:3]) == (4, Run(RUNS / run.path.name).metrics)


def test_it_keeps_its_own_config_when_the_recipe_has_changed(run, cli, monkeypatch, tmp_path):
    name = COMMANDS[run.path.name].split()[0]
    recipe = yaml.safe_load(RECIPES[name].read_text(encoding="utf-8"))
    recipe.get("tiny", recipe)["optim"] = {"lr": 0.5, "warmup": 7}
    (tmp_path / "changed.yaml").write_text(yaml.safe_dump(recipe), encoding="utf-8")
    monkeypatch.setitem(RECIPES, name, tmp_path / "changed.yaml")
    stop_after_step_2(run)
    repeat(cli, run)
    assert_the_last_step_is_the_releases(run)
    assert run.config["optim"] == Run(RUNS / run.path.name).config["optim"]
