import json

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from agentrl_lab.classic.trainer import load_agent
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import stand_ins
from agentrl_lab.rewards import register_reward
from agentrl_lab.runs import Run
from agentrl_lab.train import train

SHORT = {"steps": 3, "eval.limit": 4, "eval.every": 2, "rollout.prompts": 2, "reward": "flaky"}
PPO = {"steps": 2, "eval.limit": 2, "envs": 2}
trouble = {}


@register_reward
def flaky(attempt):
    trouble["calls"] = trouble.get("calls", 0) + 1
    if trouble["calls"] == trouble.get("at"):
        raise trouble["error"]
    return float(sum(map(ord, attempt.response)) % 5)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    trouble.clear()
    return train("rlvr", SHORT, out=tmp_path_factory.mktemp("runs") / "a run 运行")


def test_the_folder_holds_what_is_promised(whole, tiny):
    assert {"format", "metric", "before", "after", "n_eval", "seconds"} <= set(whole.summary)
    assert [row["step"] for row in whole.metrics] == [1, 2, 3]
    assert all(row["seconds"] > 0 for row in whole.metrics)
    assert whole.curve("eval/reward")[0] == [2]
    assert len(whole.rollouts("train", 3)) == 16
    after = [episode["reward"] for episode in whole.rollouts("eval", 3)]
    assert whole.summary["after"] == sum(after) / whole.summary["n_eval"]
    assert any((whole.path / "tensorboard").iterdir())
    model = AutoModelForCausalLM.from_pretrained(whole.path / "model")
    assert not torch.equal(model.lm_head.weight, tiny.model.lm_head.weight)
    assert AutoTokenizer.from_pretrained(whole.path / "model").chat_template


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ValueError("no luck")])
def test_a_stopped_run_resumes_to_the_same_result(whole, tmp_path, error):
    trouble.update(calls=0, at=25, error=error)  # during the second step
    with pytest.raises((KeyboardInterrupt, UserError)):
        train("rlvr", SHORT, out=tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step_000001.pt"]
    with (tmp_path / "metrics.jsonl").open("a", encoding="utf-8") as log:
        log.write('{"step": 2, "reward": 9}\n{"step": 3, "rew')

    resumed = train("rlvr", SHORT, out=tmp_path, resume=True)
    for ours, theirs in zip(resumed.metrics, whole.metrics, strict=True):
        assert ours | {"seconds": 0} == theirs | {"seconds": 0}
    assert resumed.rollouts("train", 2) == whole.rollouts("train", 2)
    ours, theirs = (load_file(run.path / "model" / "model.safetensors") for run in (resumed, whole))
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)


def test_an_earlier_run_is_never_overwritten(whole):
    before = (whole.path / "summary.json").read_bytes()
    with pytest.raises(UserError, match="already in use"):
        train("rlvr", SHORT, out=whole.path)
    with pytest.raises(UserError, match="seed was 0, now 1"):
        train("rlvr", SHORT | {"seed": 1}, out=whole.path, resume=True)
    train("rlvr", SHORT, out=whole.path, resume=True)
    assert (whole.path / "summary.json").read_bytes() == before


def test_resume_does_not_adopt_a_folder_that_is_not_a_run(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match="already in use"):
        train("cartpole-ppo", PPO, out=tmp_path, resume=True)


def test_two_writers_are_refused(tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(UserError, match="Another process"):
        train("cartpole-ppo", PPO, out=tmp_path)


@pytest.mark.parametrize("recipe", ["cartpole-ppo", "cartpole-reinforce"])
def test_a_gymnasium_run_can_be_made_longer(tmp_path, recipe):
    first = train(recipe, PPO, out=tmp_path).metrics
    run = train(recipe, PPO | {"steps": 3}, out=tmp_path, resume=True)
    assert (run.metrics[:2], len(run.metrics)) == (first, 3)
    assert load_agent(run).policy(torch.zeros(4)).probs.shape == (2,)


def test_a_gradient_that_is_not_finite_never_reaches_the_weights(tmp_path, monkeypatch):
    monkeypatch.setitem(stand_ins, "whiten", lambda values: values * torch.nan)
    with pytest.raises(UserError, match="gradient at step 1 is not finite"):
        train("cartpole-ppo", PPO, out=tmp_path)


def test_text_in_the_report_stays_text(tmp_path, cli):
    markup = "<script>alert(1)</script>{{ 7 * 191 }}"
    rows = [json.dumps({"question": f"{markup} {n}", "answer": markup}) for n in range(4)]
    (tmp_path / "rows.jsonl").write_text("\n".join(rows), encoding="utf-8")
    keys = {"data.train": str(tmp_path / "rows.jsonl"), "system_prompt": markup, "steps": 1}
    run = train("rlvr", keys | {"rollout.prompts": 1}, out=tmp_path / "run")
    run.report.unlink()
    assert cli("report", run.path)[0] == 0
    page = run.report.read_text(encoding="utf-8")
    assert "<script" not in page and "http" not in page.replace("http-equiv", "").split("base64")[0]
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 191 }}" in page


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "config.yaml").touch()
    (tmp_path / "summary.json").write_text('{"format": 99}', encoding="utf-8")
    with pytest.raises(UserError, match="Upgrade"):
        Run.open(tmp_path)


def test_pretraining_writes_a_model_that_trains(tmp_path, cli):
    assert cli("pretrain", "--steps", 2, "--out", tmp_path / "model")[0] == 0
    run = train("rlvr", SHORT | {"model": tmp_path / "model", "steps": 1}, out=tmp_path / "run")
    assert run.config["optim"]["lr"] > 1e-6  # recognised as tiny
    assert run.metrics[0]["grad_norm"] > 0


def test_the_data_command_prints_json_lines(tmp_path, cli):
    (tmp_path / "a.csv").write_text("Body;Sum\n七+七;014\n", encoding="utf-16")
    columns = ["--column", "query=Body", "--column", "ground_truth=Sum"]
    expected = '{"query": "七+七", "ground_truth": "014"}\n'
    assert cli("data", tmp_path / "a.csv", *columns) == (0, expected)
