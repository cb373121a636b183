from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.algos.losses import cispo_loss, clipped_policy_loss
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import stand_ins
from agentrl_lab.rl import register_estimator, register_policy_loss
from agentrl_lab.rl.methods import POLICY_LOSSES
from agentrl_lab.train import evaluate, export
from tests.practice import letters, run_with

pytestmark = pytest.mark.usefixtures("no_charts")
METHODS = """
def estimator(rewards):
    return 2 * (rewards - rewards.mean(dim=1, keepdim=True))

def policy_loss(log_probs, old_log_probs, advantages, mask, algo):
    return -3 * advantages * log_probs
"""


def first_gradient(out, keys):
    keys = {"reward": letters, "steps": 1, "rollout.samples": 4} | keys
    return run_with(out, keys).metrics[0]["grad_norm"]


@pytest.mark.parametrize("form", ["file", "function", "name"])
def test_ones_own_estimator_and_loss_train(tmp_path, form):
    (file := tmp_path / "methods.py").write_text(METHODS, encoding="utf-8")
    exec(METHODS, own := {})
    estimator, loss = {"file": [file] * 2, "function": (own["estimator"], own["policy_loss"])}.get(
        form, ("estimator", "policy_loss")
    )
    register_estimator(own["estimator"])
    register_policy_loss(own["policy_loss"])
    try:
        mine = first_gradient(tmp_path / "mine", {"algo.estimator": estimator, "algo.loss": loss})
        with pytest.raises(UserError, match=r"(?s)algo\.loss=.*algo\.estimator="):
            export(tmp_path / "mine", out=tmp_path / "export")
    finally:
        del ESTIMATORS["estimator"], POLICY_LOSSES["policy_loss"]
    stock = first_gradient(tmp_path / "stock", {"algo.estimator": "dr_grpo"})
    assert mine == pytest.approx(6 * stock, rel=1e-4)
    assert evaluate(tmp_path / "mine").n_eval == 2


def test_a_result_of_the_wrong_shape_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"shape \(1, 4\), not \(1,\)"):
        first_gradient(tmp_path, {"algo.estimator": lambda rewards: rewards.mean(dim=1)})


@pytest.mark.parametrize("ratio", ["token", "sequence"])
def test_the_learners_loss_gets_the_real_log_probabilities(tmp_path, monkeypatch, ratio):
    calls = []

    def spy(new, old, *others):
        calls.append((new.detach(), old))
        return clipped_policy_loss.__wrapped__(new, old, *others)

    monkeypatch.setitem(stand_ins, "clipped_policy_loss", spy)
    keys = {
        "reward": letters,
        "steps": 1,
        "algo.epochs": 2,
        "algo.ratio": ratio,
        "rollout.prompts": 1,
    }
    run = run_with(
        tmp_path, keys | {"rollout.samples": 4, "algo.entropy_coef": 1e-9, "rollout.temperature": 3}
    )
    sampled = sum(sum(e["seats"]["assistant"]["log_probs"]) for e in run.rollouts("train", 1))
    first, second = calls[: len(calls) // 2], calls[len(calls) // 2 :]
    assert sum(old.sum() for _, old in second) == pytest.approx(sampled, abs=1e-3)
    assert all(torch.allclose(new, old, atol=1e-4) for new, old in first)
    assert not all(torch.allclose(new, old, atol=1e-4) for new, old in second)


@given(st.floats(-2, 2), st.floats(-3, 3), st.floats(0.1, 2), st.floats(0.1, 4))
def test_cispo_clips_the_weight_and_keeps_the_gradient(log_ratio, advantage, low, high):
    old = torch.tensor([-2.5], dtype=torch.float64)
    new = (old + log_ratio).requires_grad_()
    cispo_loss(new, old, torch.full_like(old, advantage), low, high).backward()
    weight = min(max(torch.e**log_ratio, 1 - low), 1 + high)
    assert new.grad.item() == pytest.approx(-weight * advantage, abs=1e-9)


def test_cispo_starts_with_ppos_gradient(tmp_path):
    ppo, cispo = (first_gradient(tmp_path / name, {"algo.loss": name}) for name in ("ppo", "cispo"))
    assert cispo == pytest.approx(ppo, rel=1e-5)


@pytest.mark.parametrize(("passes", "is_finished"), [(True, True), (False, True), (False, False)])
def test_an_export_takes_a_learners_loss_only_if_it_passes(course, cli, passes, is_finished):
    exercise = course.exercise("clipped_policy_loss")
    text = exercise.solution.read_text(encoding="utf-8")
    exercise.file.write_text(
        text if passes else text.replace("-torch.min", "-2 * torch.min"), encoding="utf-8"
    )
    assert cli("train", "rlvr", "steps=1", "eval.limit=1", "--mine", "--out", "run")[0] == 0
    if not is_finished:
        Path("run/summary.json").unlink()
    code, output = cli("export", "openrlhf", "run", "--out", "export")
    assert (code == 0, "your own clipped_policy_loss" not in output, Path("export").exists()) == (
        passes,
    ) * 3
