"""Ending a run early, keeping its best step, and using one that is unfinished."""

import io
import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from agentrl_lab.errors import UserError
from agentrl_lab.train import evaluate, export, train
from tests.practice import ROWS, letters, run_with

pytestmark = pytest.mark.usefixtures("no_charts")


def same_weights(first, second):
    ours, theirs = (load_file(next(folder.glob("*.safetensors"))) for folder in (first, second))
    return all(torch.equal(ours[name], theirs[name]) for name in theirs)


def test_a_callback_can_finish_the_run(tmp_path):
    seen, keys = [], {"reward": letters, "steps": 5}
    callbacks = [lambda step, metrics: step == 2, lambda *both: seen.append(both) or "no bool"]
    run = run_with(tmp_path / "a", keys, callbacks=callbacks)
    assert [{"step": step, **metrics} for step, metrics in seen] == run.metrics
    assert (run.summary["steps"], run.summary["stopped_by"], len(run.metrics)) == (
        2,
        "a callback",
        2,
    )
    short = run_with(tmp_path / "b", keys | {"steps": 2})
    assert same_weights(run.path / "model", short.path / "model")
    assert run.summary["after"] == short.summary["after"]
    assert run_with(run.path, keys, resume=True).summary["steps"] == 2
    assert run_with(run.path, keys | {"steps": 6}, resume=True).summary["steps"] == 6


@pytest.mark.parametrize("lora", [0, 2])
def test_patience_stops_the_run_and_the_best_step_is_kept(tmp_path, lora):
    by_step, done = [2, 5, 4, 5, 9], []  # step n is measured before the nth callback

    def reward(attempt):
        return {"reward": letters(attempt), "quality": by_step[len(done)]}

    keys = {"reward": reward, "eval.metric": "quality", "lora.rank": lora, "steps": 9}
    watched = keys | {"eval.every": 1, "eval.patience": 2, "checkpoint.best": True}
    run = run_with(tmp_path / "a", watched, callbacks=[lambda step, metrics: done.append(step)])
    assert (run.summary["steps"], run.summary["best"]) == (4, {"step": 2, "score": 5})
    short = run_with(tmp_path / "b", keys | {"steps": 2})
    assert same_weights(run.path / "best", short.path / "model")
    assert not same_weights(run.path / "best", run.path / "model")
    assert evaluate(run.path / "best").figures["reward"] == short.summary["eval_after"]["reward"]


def stop_at_2(step, metrics):
    if step == 2:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        ("cartpole-ppo", {"envs": 2}),
        ("reward-model", {"batch_size": 2, "lora.rank": 2}),
        ("rlhf-ppo", {"rollout.prompts": 2, "lora.rank": 2}),
        ("capstone", {"rollout.prompts": 1, "warm_start.steps": 1, "deliver.enabled": False}),
    ],
)
def test_an_unfinished_run_is_evaluated_at_its_checkpoint(said, tmp_path, recipe, keys, own_files):
    keys = keys | {"steps": 3, "eval.limit": 4, "eval.every": 2, "seed": 1}
    keys |= {"data.train": own_files[recipe]} if recipe in own_files else {}
    with pytest.raises(KeyboardInterrupt):
        train(recipe, keys, out=tmp_path, callbacks=[stop_at_2])
    files = set(tmp_path.rglob("*"))
    said.clear()
    figures = evaluate(tmp_path, quiet=False).figures
    row = json.loads((tmp_path / "metrics.jsonl").read_bytes().splitlines()[-1])
    assert figures == pytest.approx({name: row[f"eval/{name}"] for name in figures}, abs=1e-3)
    assert "checkpoint of step 2" in said[0] and set(tmp_path.rglob("*")) == files


def test_an_unfinished_run_chats_and_exports(tmp_path, cli, monkeypatch):
    keys = {"reward": "length", "rollout.max_new_tokens": 56, "steps": 3}
    with pytest.raises(KeyboardInterrupt):
        run_with(tmp_path / "run", keys, callbacks=[stop_at_2])
    short = run_with(tmp_path / "short", keys | {"steps": 2})
    folder = export(tmp_path / "run", {"data.train": ROWS}, out=tmp_path / "export")
    assert same_weights(folder / "model", short.path / "model")
    monkeypatch.setattr("sys.stdin", io.StringIO("What is 1+2+3+4?\n"))
    code, output = cli("chat", tmp_path / "run")
    assert code == 0 and "ANSWER" in output and "checkpoint of step 2" in output


def test_a_missing_tracker_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UserError, match="pip install wandb"):
        run_with(tmp_path / "run", {"log.to": "wandb"})
    assert not (tmp_path / "run").exists()


@pytest.mark.trackers
@pytest.mark.parametrize(("name", "files"), [("wandb", "*.wandb"), ("trackio", "*.db*")])
def test_a_real_tracker_gets_the_metrics(tmp_path, monkeypatch, name, files):
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1"}
    for key, value in (offline | {"WANDB_DIR": tmp_path, "TRACKIO_DIR": tmp_path}).items():
        monkeypatch.setenv(key, str(value))
    words = f"train cartpole-ppo steps=3 envs=2 eval.limit=1 log.to={name} --out run".split()
    done = subprocess.run(
        [sys.executable, "-m", "agentrl_lab", *words], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0 and b"gets no more metrics" not in done.stderr, done.stderr
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob(files) if path.is_file())
    assert stored.count(b"env_steps") >= 3
