"""Held out means unseen, and a figure counts only what was measured."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentrl_lab.base.splits import load_data
from agentrl_lab.envs import Turn
from agentrl_lab.errors import UserError
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.train import evaluate, export, train
from agentrl_lab.train.config import build_trainer
from agentrl_lab.train.resolve import load_config
from tests.envs.test_tool_use import play
from tests.practice import ROWS, SMALL, ask, run_with

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows):
    text = rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows))
    Path(name).write_text(text, encoding="utf-8")
    return name


def asked(episodes):
    return {episode["task"]["query"] for episode in episodes}


def env_that(step, reset=ask):
    methods = {"reset": lambda self: reset(), "step": lambda self, replies: step(self.task)}
    return type("Own", (), methods | {"__init__": lambda self, task: setattr(self, "task", task)})


def test_a_run_remembers_its_rows_whatever_happens_to_the_file():
    run = run_with("run", {"data.train": write("rows.jsonl", ROWS)})
    unseen = asked(run.rollouts("eval", 0))
    assert len(unseen) == 2
    write("rows.jsonl", ROWS[::-1])
    for keys in {}, {"eval.limit": 500}, {"eval.limit": 500, "data.eval": write("b.jsonl", ROWS)}:
        result = evaluate("run", keys, say=(said := []).append)
        assert (asked(result.episodes), result.n_eval) == (unseen, 2)
        assert any("trained on 18 of the 20" in line for line in said)
    seen = [row for row in ROWS if row["question"] not in unseen][:2]
    assert evaluate("run", {"data.eval": seen}).n_seen == 2


@pytest.mark.parametrize("changed", ["the data", "paid.py"])
def test_a_resumed_run_names_what_changed_and_measures_its_start_again(changed, capsys):
    reward = "def reward(attempt):\n    return attempt.task.info['level'] + {}"
    rows = [row | {"level": 0} for row in ROWS]
    keys = {"data.train": write("rows.jsonl", rows), "reward": write("paid.py", reward.format(0))}
    assert run_with("run", keys).summary["before"] == 0
    if changed == "paid.py":
        write("paid.py", reward.format("1.0"))
    else:
        write("rows.jsonl", [row | {"level": 1} for row in ROWS])
    summary = run_with("run", keys | {"steps": 3}, resume=True).summary
    assert f"{changed} has changed" in capsys.readouterr().out
    assert summary["before"] == summary["after"] == 1


def chats(*opening):
    turns = (
        [{"role": "user", "content": row["question"]}, {"role": "assistant", "content": "Yes."}]
        for row in ROWS
    )
    return write("chats.jsonl", [{"messages": [*opening, *each]} for each in turns])


def test_a_warm_start_with_a_system_message_teaches_no_held_out_task():
    keys = {"data.train": ROWS[:10], "data.eval": ROWS[10:], "warm_start.steps": 9}
    keys["warm_start.data"] = chats({"role": "system", "content": "Be brief."})
    trainer = build_trainer(load_config("rlvr", keys).warm_start_stage(), print)
    taught = {chat.messages[1]["content"] for chat in trainer.demonstrations}
    assert taught and taught <= {row["question"] for row in ROWS[:10]}


def test_rows_that_differ_only_in_hidden_state_are_different_tasks():
    rows = [{"query": "Guess my number.", "answer": n} for n in range(30)]
    config = load_config("rlvr", {"data.train": rows, "env": env_that(lambda task: Turn())})
    split = load_data(config, print)[""]
    assert (len(split.train), len(split.held_out)) == (27, 3)


def test_dropped_episodes_are_counted_and_are_in_no_figure():
    turns = iter([Turn(reward=1, scores={"accuracy": 1}), Turn(dropped=True)] * 40)
    keys = {"data.eval": ROWS, "env": env_that(lambda task: next(turns)), "eval.samples": 4}
    figures = evaluate("tiny", keys | {"eval.temperature": 1, "rollout.max_new_tokens": 2}).figures
    assert (figures["pass@1"], figures["reward"], figures["dropped"]) == (1, 1, 0.5)


def test_n_is_the_count_that_was_measured():
    env = env_that(lambda task: Turn(reward=1, dropped=int(task.ground_truth) > 2))
    keys = {"env": env, "data.eval": ROWS[:10], "eval.limit": 10}
    summary = run_with("run", keys).summary
    assert (summary["n_eval"], summary["n_before"], summary["after"]) == (2, 2, 1)


def test_an_unplayed_prompt_is_not_a_reward_of_zero():
    rows = [*ROWS[:3], {"question": "cat " * 99, "answer": 1}]
    keys = SMALL | {"eval.limit": 4, "rollout.max_context": 60, "reward": lambda attempt: -1}
    result = evaluate("tiny", keys | {"data.eval": rows})
    assert (result.figures["reward"], result.figures["unplayed"], result.n_eval) == (-1, 0.25, 3)
    with pytest.raises(UserError, match=r"Raise rollout\.max_context"):
        evaluate("tiny", keys | {"data.eval": rows[3:]})


BOTH = '''
from agentrl_lab.tools import tool
from neighbour import BONUS

loads = []

@tool
def note() -> str:
    """Take a note."""
    loads.append(1)
    return "ok"

def reward(attempt):
    return len(loads) + BONUS
'''


def test_a_file_of_tools_and_reward_is_one_module_and_takes_its_neighbour_along():
    Path("own").mkdir()
    write("own/neighbour.py", "BONUS = 10")
    keys = dict.fromkeys(["tools.use", "reward"], write("own/both.py", BOTH))
    call = '<tool_call>{"name": "note", "arguments": {}}</tool_call>'
    assert play(build_trainer(load_config("calculator", keys), print), call, "Done").reward == 11

    export("calculator", keys | {"model": "tiny"}, out="exported")
    shutil.rmtree("own")
    (copy,) = Path("exported").rglob("both.py")
    assert subprocess.run([sys.executable, copy], check=False).returncode == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"algo.lam": 0.9},
        {"lora.alpha": 4},
        {"tools.use": "algebra"},
        {"reward": "answer", "env": env_that(lambda task: Turn())},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_setting_with_no_effect_says_so(keys, capsys):
    run_with("run", keys | {"steps": 1})
    notes = [line for line in capsys.readouterr().out.splitlines() if "has no effect" in line]
    assert len(notes) == 1 and notes[0].startswith(f"Note: {next(iter(keys))}=")


def test_eval_says_that_the_training_temperature_has_no_effect():
    keys = {"eval.limit": 1, "rollout.temperature": 2}
    evaluate("tiny", keys, say=(said := []).append)
    assert "Did you mean eval.temperature?" in said[0]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (lambda task: None, "make_env returned None"),
        (env_that(Turn, lambda: Turn([{"role": "user", "content": "Go"}])), "`ask`, which must"),
        (env_that(Turn, lambda: Turn({"a": [{"content": "Go"}]})), "a role and a content"),
        (env_that(lambda task: Turn(log=[{"text": "", "seen_by": {"a"}}])), "`log` that cannot"),
    ],
)
def test_an_environments_mistake_is_named(env, cause):
    with pytest.raises(UserError, match=cause):
        run_with("run", {"env": env})


def test_an_environment_that_needs_a_truth_which_a_demonstration_lacks():
    def make_env(task):
        int(task.ground_truth)
        return env_that(lambda task: Turn())(task)

    keys = {"env": make_env, "warm_start.steps": 1, "warm_start.data": chats()}
    with pytest.raises(UserError, match="A demonstration has no ground truth"):
        train("rlvr", keys | {"data.train": "sums"}, out="run")


def test_messages_name_the_cause_and_pass_no_escape_code_on(cli):
    assert "No such file: ~nouser" in cli("data", "~nouser/x.csv")[1]
    rows = [{"question": "Q", "answer": 1, "\x1b[2Jnote": 2}]
    for name in write("a.jsonl", rows), write("b.jsonl", [{"\x1b[2Jnote": 2}]):
        output = cli("data", name)[1]
        assert "note" in output and "\x1b" not in output


def test_the_doctor_advises_only_settings_that_the_run_reads():
    scores = {"tool_calls": 0.0, "tool_errors": 0.0}
    run = run_with("run", {"env": env_that(lambda task: Turn(scores=scores)), "steps": 12})
    findings = diagnose(run)
    assert findings and "tools.use" not in str(findings)


def test_using_only_the_weights_of_an_older_run_runs_none_of_its_files():
    convert = write("convert.py", "def convert(row):\n    return row")
    run = run_with("run", {"data.train": write("rows.jsonl", ROWS), "data.convert": convert})
    (run.path / "trained.json").unlink()
    write("convert.py", "open('ran', 'w').close()")
    assert evaluate("run/model", {"eval.limit": 1}).n_eval == 1 and not Path("ran").exists()
