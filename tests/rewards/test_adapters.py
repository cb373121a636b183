"""Rewards and environments that were written for TRL and verl. These need neither package."""

import sqlite3
from pathlib import Path

import pytest

from agentrl_lab.data import Task
from agentrl_lab.envs import EnvSettings, Reply
from agentrl_lab.errors import UserError
from agentrl_lab.tools import ToolCall
from agentrl_lab.train import train
from agentrl_lab.utils.event_loop import wait_for_all

EXAMPLES = Path(__file__).parents[2] / "examples" / "ecosystem"
SHORT = {"steps": 2, "eval.limit": 4, "rollout.prompts": 3}
pytestmark = pytest.mark.usefixtures("no_charts")


def short_run(tmp_path, recipe, keys, name="run"):
    return train(recipe, SHORT | keys, out=tmp_path / name, quiet=True)


@pytest.mark.parametrize("example", ["trl_reward.py", "verl_reward.py"])
def test_the_reward_trains_as_our_own_does(tmp_path, example):
    theirs = short_run(tmp_path, "rlvr", {"reward": EXAMPLES / example})
    ours = short_run(tmp_path, "rlvr", {}, "ours")
    for name in ("reward", "grad_norm"):
        assert theirs.curve(name) == ours.curve(name) and min(ours.curve(name)[1]) > 0


def test_trls_environment_trains(tmp_path):
    seen = []

    def watch(environments, completions, **kwargs):
        seen.extend(zip(environments, completions, strict=True))
        return [None] * len(completions)

    keys = {"env": EXAMPLES / "trl_environment.py", "reward": watch}
    assert min(short_run(tmp_path, "calculator", keys).curve("grad_norm")[1]) > 0
    environment, completion = next(pair for pair in seen if len(pair[1]) == 3)
    assert completion[0]["tool_calls"][0]["function"]["name"] == "calculator"
    assert completion[1] == {"role": "tool", "content": environment._result}


def test_trls_environment_may_hold_a_connection_and_its_results_are_whole(tmp_path):
    class Database:
        def reset(self, **row):
            self.connection = sqlite3.connect(":memory:")

        def calculator(self, expression: str) -> str:
            """Ask the database."""
            return self.connection.execute("select hex(zeroblob(1500))").fetchone()[0]

    def result(**keys):
        env = EnvSettings(env=Database, **keys).build_envs()(Task("Hi", ""))
        call = Reply(str(ToolCall("calculator", {"expression": "1"})), 1)
        wait_for_all([env.reset()])
        (turn,) = wait_for_all([env.step({"assistant": call})])
        env.trl_environment.connection.close()
        return turn.ask["assistant"][0]["content"]

    assert result() == "0" * 3000 and "first 100 of 3000" in result(tools={"max_chars": 100})


def test_trls_none_is_no_verdict_and_it_is_told_the_step(tmp_path):
    steps = set()

    def reward(completion_ids, trainer_state, **kwargs):
        steps.add((trainer_state.global_step, trainer_state.max_steps))
        return [None if n % 4 == 3 else 1.0 for n in range(len(completion_ids))]

    run = short_run(tmp_path, "rlvr", {"reward": reward})
    assert all((row["reward"], row["dropped"]) == (1, 0.25) for row in run.metrics)
    assert steps >= {(step, len(run.metrics)) for step in range(len(run.metrics) + 1)}


def test_trls_reset_adds_to_the_prompt(tmp_path):
    class Hinting:
        def reset(self, **row):
            return f" Hint: {row['hint']}"

    rows = [{"prompt": f"Question {n}.", "hint": n} for n in range(20)]
    run = short_run(tmp_path, "rlvr", {"env": Hinting, "data.train": rows})
    episode = run.rollouts("train", 1)[0]
    asked = episode["seats"]["assistant"]["messages"][0]["content"]
    assert asked == f"{episode['task']['query']} Hint: {episode['task']['info']['hint']}"


@pytest.mark.parametrize("as_chat", [False, True])
def test_trl_gets_the_rows_as_they_were_written(tmp_path, as_chat):
    calls = []

    async def reward_func(prompts, completions, completion_ids, solution):
        calls.append((prompts, completions, completion_ids, solution))
        return range(len(prompts))

    prompts = [[{"role": "user", "content": f"Q{n}"}] if as_chat else f"Q{n}" for n in range(20)]
    rows = [{"prompt": prompt, "solution": r"So \boxed{4}."} for prompt in prompts]
    short_run(tmp_path, "rlvr", {"reward": reward_func, "data.train": rows})
    given, completions, ids, solutions = calls[2]  # after the two starts
    assert len(given) == len(ids) == 24 and given[0] in prompts
    assert isinstance(completions[0], list if as_chat else str)
    assert set(solutions) == {r"So \boxed{4}."}


def test_verl_gets_its_own_columns(tmp_path):
    calls = []

    def compute_score(data_source, solution_str, ground_truth, extra_info):
        calls.append((data_source, ground_truth, extra_info))
        return {"score": 1, "pred": "text is not logged", "acc": True}

    row = {"data_source": "quiz", "reward_model": {"ground_truth": [1, 2]}, "extra_info": {"k": 1}}
    rows = [row | {"prompt": [{"role": "user", "content": f"Q{n}"}]} for n in range(20)]
    run = short_run(tmp_path, "rlvr", {"reward": compute_score, "data.train": rows})
    info = {"k": 1, "num_turns": 2, "rollout_reward_scores": {}}
    assert calls[0] == ("quiz", [1, 2], info) and run.metrics[0]["acc"] == 1


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def a(completions): ...\ndef b(completions): ...", "defines a, b"),
        ("def a(completions): return [1]", "and 3 others: it must give one result each"),
        ("def a(completions, level): ...", "level"),
    ],
)
def test_mistakes_are_named(tmp_path, source, cause):
    (file := tmp_path / "rewards.py").write_text(source, encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        short_run(tmp_path, "rlvr", {"reward": file})
