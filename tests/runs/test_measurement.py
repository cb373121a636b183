"""A stored evaluation, and what is made of it: SFT data and comparisons."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import read_rows
from agentrl_lab.errors import UserError
from agentrl_lab.runs import Run
from agentrl_lab.runs.outcomes import ending, seems_right
from agentrl_lab.runs.paired import Paired, compare_tasks
from agentrl_lab.train import evaluate, train

SAMPLED = {"eval.limit": 12, "eval.samples": 4, "eval.temperature": 1}


def lines(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def episode(query="?", truth="7", reply="7", reward=0.0, **others):
    messages = [{"role": "user", "content": query}, {"role": "assistant", "content": reply}]
    record = {"task": {"query": query, "ground_truth": truth, "source": ""}, "reward": reward}
    record |= {"rewards": [reward], "scores": {}, "end": "done", "truncated": False}
    return record | {"seats": {"assistant": {"messages": messages, "tools": []}}} | others


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    out = tmp_path_factory.mktemp("eval") / "runs" / "start"
    return out, evaluate("tiny", SAMPLED, recipe="calculator", out=out, split="train")


def test_it_keeps_episodes_pass_rates_and_a_report(measured, cli):
    out, result = measured
    tasks, episodes = lines(out / "tasks.jsonl"), list(Run.open(out).episodes("train"))
    assert (len(tasks), len(episodes)) == (12, 48)
    for task in tasks:
        own = [e["scores"]["accuracy"] for e in episodes if e["task"]["source"] == task["source"]]
        assert task["pass_rate"] == sum(own) / 4
    assert sum(t["pass_rate"] for t in tasks) / 12 == pytest.approx(result.figures["accuracy"])
    page = (out / "report.html").read_text(encoding="utf-8")
    assert f"{sum(0 < t['pass_rate'] < 1 for t in tasks)} learnable" in page
    assert "it called no tool" in page and "<b>tools</b>: calculator" in page
    assert cli("report", out)[0] == cli("doctor", out)[0] == 0
    assert "-- tools: calculator" in cli("rollouts", out)[1]


def test_nothing_is_written_over_it(measured):
    out, _ = measured
    with pytest.raises(UserError, match="already in use"):
        evaluate("tiny", out=out)
    with pytest.raises(UserError, match="already in use"):
        train("calculator", out=out, resume=True)


def test_training_rows_are_never_those_that_a_run_holds_out(tmp_path):
    rows = [{"question": f"What is {n}+1?", "answer": n + 1} for n in range(40)]
    keys = {"data.train": rows, "rollout.max_new_tokens": 2}

    def asked(limit, split):
        result = evaluate("tiny", keys | {"eval.limit": limit}, split=split)
        return {each["task"]["query"] for each in result.episodes}

    assert len(asked(100, "train")) == 36
    assert not (asked(100, "train") | asked(2, "train")) & asked(100, "eval")


def test_a_users_text_stays_text(tmp_path):
    rows = [{"question": "<script>a()</script>", "answer": "1", "note": "<img src=x>"}]
    evaluate("tiny", {"data.train": rows, "data.eval": list(rows)}, out=tmp_path / "e")
    page = (tmp_path / "e" / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<img src=x" not in page and "&lt;img src=x" in page


def test_good_episodes_become_chats_in_the_form_that_was_played(measured, cli, tmp_path, tiny):
    out, _ = measured
    file = tmp_path / "good.jsonl"
    assert cli("rollouts", out, "--min-reward", 1, "--sft", file)[0] == 0
    good = [e["seats"]["assistant"] for e in Run(out).episodes() if e["reward"] >= 1]
    chats = read_rows(file, "sft")
    assert len(chats) == len({json.dumps(seat["messages"]) for seat in good}) < len(good)
    rendered = [tiny.chat.conversation(chat.messages, chat.tools)[0] for chat in chats]
    assert all(chat.tools for chat in chats) and good[0]["tokens"] in rendered
    assert "exists already" in cli("rollouts", out, "--sft", file)[1]
    assert "Nothing is" in cli("rollouts", out, "--min-reward", 9, "--sft", tmp_path / "b.jsonl")[1]


def test_a_model_is_not_measured_on_the_tasks_of_its_chats(cli, tmp_path, no_charts):
    first = evaluate("tiny", SAMPLED, recipe="calculator", out=tmp_path / "e")
    _, said = cli("rollouts", tmp_path / "e", "--min-reward", 1, "--sft", tmp_path / "a.jsonl")
    assert "held-out tasks" in said
    keys = {"data.train": tmp_path / "a.jsonl", "data.eval": "instructions", "eval.limit": 2}
    run = train("sft", keys | {"steps": 1}, out=tmp_path / "sft", quiet=True)
    later = evaluate(run.path, {"eval.limit": 12}, recipe="calculator")
    taught = {e["task"]["query"] for e in first.episodes if e["reward"] >= 1}
    assert taught and not taught & {e["task"]["query"] for e in later.episodes}


def test_a_runs_chats_leave_out_its_held_out_tasks(cli, tmp_path, no_charts):
    run = train("calculator", {"steps": 1, "eval.limit": 8}, out=tmp_path / "run", quiet=True)
    cli("rollouts", run.path, "--sft", tmp_path / "all.jsonl")
    asked = {chat.messages[0]["content"] for chat in read_rows(tmp_path / "all.jsonl", "sft")}
    assert asked == {each["task"]["query"] for each in run.episodes("train")}


def test_a_run_is_compared_with_its_start_task_by_task(cli, tmp_path, no_charts):
    evaluate("tiny", {"eval.limit": 30}, out=tmp_path / "start")
    run = train("rlvr", {"steps": 6, "eval.limit": 40}, out=tmp_path / "run", quiet=True)
    right = [
        {e["task"]["query"]: e["scores"]["accuracy"] for e in episodes}
        for episodes in (Run(tmp_path / "start").episodes(), run.rollouts("eval", 6))
    ]
    changes = [right[1][query] - right[0][query] for query in right[0]]
    paired = compare_tasks(tmp_path / "start", run.path)
    assert paired.gain[0] == pytest.approx(sum(changes) / len(changes))
    assert (len(paired.mended), len(paired.broken)) == (changes.count(1), changes.count(-1))
    code, said = cli("compare", tmp_path / "start", run.path)
    assert code == 0 and "Only shared ones" in said and paired.mended[0][0].task.query in said

    assert "Both must log" in cli("compare", run.path, run.path, "--metric", "f1")[1]
    assert "leave out --out" in cli("compare", run.path, run.path, "--out", tmp_path / "c")[1]
    assert "add --out" in cli("compare", "rlvr", "dpo")[1]
    evaluate("tiny", {"eval.limit": 2}, recipe="calculator", out=tmp_path / "other")
    assert "share no task" in cli("compare", tmp_path / "other", run.path)[1]


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=20), st.randoms())
def test_the_gain_is_the_mended_less_the_broken_in_any_order(results, rng):
    first, second = (
        [episode(str(n), reward=float(pair[side])) for n, pair in enumerate(results)]
        for side in (0, 1)
    )
    rng.shuffle(second)
    paired = Paired.of("reward", first, second)
    assert paired.gain[0] == pytest.approx((len(paired.mended) - len(paired.broken)) / len(results))


@pytest.mark.parametrize(
    ("query", "truth", "reply", "expected"),
    [
        ("?", "1200", "So she has $1,200.", True),
        ("?", "7", "7 + 2 = 9", False),
        ("?", "7", "答案是7。", True),
        ("Who?", "Marie Curie", "It was marie curie.", True),
        ("Is it Oslo or Bern?", "Oslo", "Oslo or Bern, I do not know.", False),
        ("?", "", "", False),
    ],
)
def test_a_reply_seems_right_whatever_its_format(query, truth, reply, expected):
    assert seems_right(episode(query, truth, reply)) is expected


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"truncated": True}, "cut short"),
        ({"end": "turn_limit"}, "limit on turns"),
        ({"end": "dropped"}, "dropped"),
        ({}, "seems right"),
        ({"reply": "8", "scores": {"tool_errors": 1}}, "call that failed"),
        ({"reply": "8", "scores": {"right_tool_rate": 1}}, "wrong arguments"),
        ({"reply": "8"}, "was wrong"),
    ],
)
def test_a_failure_is_grouped_by_its_first_cause(fields, said):
    assert said in ending(episode(**fields))
