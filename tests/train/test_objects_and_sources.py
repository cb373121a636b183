import datetime
import json
from fractions import Fraction

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.backends.exported import labelled_task
from agentrl_lab.data import as_json, read_rows
from agentrl_lab.data.order import share_out
from agentrl_lab.envs import Turn
from agentrl_lab.errors import UserError
from agentrl_lab.train import evaluate, export, train
from tests.practice import ROWS, SMALL, ask, letters, run_with

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.mark.parametrize("wrap", [list, iter, datasets.Dataset.from_list])
def test_other_columns_reach_the_reward_with_their_types(tmp_path, wrap):
    seen, day = [], datetime.date(2024, 5, 1)
    rows = wrap([row | {"day": day} for row in ROWS])
    run = run_with(tmp_path, {"data.train": rows, "reward": lambda a: seen.append(a.task) or 0})
    assert len(seen) == 14
    for task in seen:
        assert task.info == {"level": (int(task.ground_truth) - 1) % 3, "tags": ["a"], "day": day}
    assert run.rollouts("train", 1)[0]["task"]["info"]["day"] == "2024-05-01"


def test_a_row_with_its_other_columns_reads_back():
    (task,) = read_rows([ROWS[4] | {"info": {"x": 1}}], "prompts")
    (again,) = read_rows([as_json(task, info=True)], "prompts")
    assert again.info == task.info == {"level": 1, "tags": ["a"], "info": {"x": 1}}


def test_other_columns_reach_an_export(tmp_path):
    folder = export("rlvr", {"model": "tiny", "data.train": ROWS}, out=tmp_path / "out")
    row = json.loads((folder / "train.jsonl").read_bytes().splitlines()[0])
    task = labelled_task(row["label"])
    assert task.info == {"level": (int(task.ground_truth) - 1) % 3, "tags": ["a"]}


def test_another_process_finds_the_rows_and_asks_for_the_function(tmp_path, monkeypatch):
    run = run_with(tmp_path, {"reward": letters, "data.columns.query": "question"})
    monkeypatch.setattr("agentrl_lab.train.resolve._trained_here", {})
    with pytest.raises(UserError, match="letters was passed from Python"):
        evaluate(tmp_path)
    assert evaluate(tmp_path, {"reward": letters}).figures == run.summary["eval_after"]
    keys = {"reward": letters, "data.columns.query": "question", "steps": 3}
    assert run_with(tmp_path, keys, resume=True).summary["steps"] == 3


def test_two_functions_with_one_name_stay_apart(tmp_path):
    for value in (1, 2):
        run_with(tmp_path / str(value), {"reward": lambda attempt, value=value: value, "steps": 1})
    assert [evaluate(tmp_path / name).figures["reward"] for name in "12"] == [1, 2]


def test_sources_are_mixed_by_weight_and_reported_apart(tmp_path):
    class Fixed:
        def __init__(self, task, pay):
            self.pay = pay

        def reset(self):
            return ask()

        def step(self, replies):
            return Turn(reward=self.pay, scores={"fixed": 1})

    sources = {
        "sums": {"train": "sums", "weight": 3, "reward": lambda attempt: 2},
        "game": {"train": ROWS, "env": Fixed, "env_args": {"pay": 6}},
    }
    run = train("rlvr", SMALL | {"sources": sources, "rollout.prompts": 4}, out=tmp_path)
    for row in run.metrics:
        assert (row["sums/n"], row["game/n"]) == (3, 1)
        assert (row["sums/reward"], row["game/reward"], row["reward"]) == (2, 6, 3)
        assert row["game/fixed"] == 1 and "fixed" not in row and "accuracy" not in row
    assert (run.summary["after"], run.summary["n_eval"]) == (4, 4)
    assert evaluate(tmp_path).figures == run.summary["eval_after"]
    with pytest.raises(UserError, match="sources=sums,game"):
        export(tmp_path, out=tmp_path / "export")


@given(st.lists(st.integers(1, 50), min_size=1, max_size=5), st.integers(0, 500))
def test_shares_follow_the_weights_and_never_fall(weights, total):
    now, later = (share_out(n, [*map(Fraction, weights)]) for n in (total, total + 1))
    assert sorted(b - a for a, b in zip(now, later, strict=True)) == [0] * (len(now) - 1) + [1]
    assert all(share >= total * w // sum(weights) for share, w in zip(now, weights, strict=True))
