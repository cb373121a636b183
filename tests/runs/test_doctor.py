"""Each finding comes from a real run that is broken that way."""

from pathlib import Path

import httpx2
import pytest

from agentrl_lab.course.cases import CASES
from agentrl_lab.course.clinic import Case
from agentrl_lab.rewards import NoReward
from agentrl_lab.runs import Run
from agentrl_lab.runs.doctor import CHECKS, diagnose
from agentrl_lab.train import train

BRIEF = {"steps": 4, "rollout.prompts": 4, "eval.limit": 4}
HOT = {"steps": 12, "rollout.prompts": 4, "eval.limit": 4}


async def fragile_agent(task, base_url):
    body = {"messages": [{"role": "user", "content": task.query}]}
    reply = httpx2.post(f"{base_url}/chat/completions", json=body, verify=False).json()
    return int(reply["choices"][0]["message"]["content"])


def absent_judge(attempt):
    if attempt.n_tokens > 20:
        raise NoReward("The judge is down.")
    return 1.0


BROKEN = {
    "failing_agent": Case("rlvr", BRIEF | {"agent": fragile_agent, "rollout.samples": 2}),
    "dropped_episodes": Case("rlvr", BRIEF | {"reward": absent_judge, "scoring.check": False}),
    "failing_tools": Case("calculator", BRIEF | {"tools.max_chars": 1}),
    "truncated": Case("rlvr", BRIEF | {"rollout.max_new_tokens": 24}),
    "sampler_gap": Case("rlvr", BRIEF, CASES["d"].code),
    "zero_reward": Case("calculator", BRIEF | {"rollout.max_turns": 1}),
    "proxy_rising": CASES["c"],
    "runaway_kl": Case(
        "rlvr", HOT | {"optim.lr": 5e-3, "algo.log_kl": True, "reward": "-1*length"}
    ),
    "entropy_collapse": Case("calculator", HOT | {"optim.lr": 1e-3, "reward": "-1*length"}),
    "no_variance": Case("rlvr", BRIEF | {"rollout.temperature": 0.005}),
}


# Runs of real models, stored by benchmarks/failures.py.
REAL = Path(__file__).parents[1] / "fixtures" / "failures"
OF_REAL_MODELS = ["unused_tool", "missed_answers", "zero_reward", "sudden_fall", "entropy_collapse"]


def test_every_check_has_a_broken_run():
    assert {*BROKEN, *OF_REAL_MODELS} == {check.__name__ for check in CHECKS}


@pytest.mark.parametrize("name", OF_REAL_MODELS)
def test_a_real_models_failure_is_named(name):
    (finding,) = [finding for finding in diagnose(Run.open(REAL / name)) if finding.name == name]
    assert any(map(str.isdigit, finding.evidence))


def test_it_is_silent_on_a_real_model_that_has_solved_its_task():
    run = Run.open(REAL / "solved")
    assert run.curve("idle_groups")[1][-1] >= 0.5
    assert diagnose(run) == []


def test_a_long_run_keeps_its_first_steps_and_then_only_some(tmp_path):
    keys = BRIEF | {"steps": 7, "rollout.store_every": 6, "rollout.prompts": 1}
    run = train("rlvr", keys, out=tmp_path, quiet=True)
    assert {episode["step"] for episode in run.episodes("train")} == {1, 2, 3, 4, 6}


def test_a_short_run_keeps_its_episodes_and_they_are_examined(tmp_path):
    keys = BRIEF | {"steps": 2, "rollout.store_every": 5, "reward": "exact_match"}
    run = train("rlvr", keys, out=tmp_path, quiet=True)
    assert {episode["step"] for episode in run.episodes("train")} == {1, 2}
    assert [finding.name for finding in diagnose(run)] == ["missed_answers", "zero_reward"]


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_run_is_named_with_evidence(name, tmp_path, cli):
    case = BROKEN[name]
    with case.running():
        run = train(case.recipe, dict(case.settings), out=tmp_path, quiet=True)
    (finding,) = [finding for finding in diagnose(run) if finding.name == name]
    assert any(map(str.isdigit, finding.evidence)) and "nan" not in finding.evidence.split()
    code, output = cli("doctor", tmp_path)
    assert code == 0 and str(finding) in output
    assert finding.problem in run.report.read_text(encoding="utf-8")


@pytest.mark.parametrize("recipe", ["rlvr", "calculator"])
def test_a_healthy_start_is_left_alone(recipe, tmp_path, cli):
    run = train(recipe, BRIEF, out=tmp_path, quiet=True)
    assert cli("doctor", tmp_path) == (0, f"None of the {len(CHECKS)} checks found a problem.\n")
    assert "What may be wrong" not in run.report.read_text(encoding="utf-8")

    (tmp_path / "summary.json").unlink()
    assert diagnose(Run.open(tmp_path)) == []


def test_it_says_when_it_cannot_tell(tmp_path, cli):
    train("cartpole-ppo", {"steps": 1, "eval.limit": 1}, out=tmp_path / "a", quiet=True)
    train("rlvr", BRIEF | {"steps": 1}, out=tmp_path / "b", quiet=True)
    assert "this is a ppo run" in cli("doctor", tmp_path / "a")[1]
    assert "at least 4 steps" in cli("doctor", tmp_path / "b")[1]
    assert cli("doctor", tmp_path)[0] == 2
