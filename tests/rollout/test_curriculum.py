import json
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rollout.curriculum import Curriculum, PassRates, by_column
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.train import evaluate, train

BRIEF = {"steps": 4, "rollout.prompts": 4, "rollout.samples": 4, "eval.limit": 2}
TASKS = [Task(str(n), "", info={"level": n}) for n in range(60)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    out = tmp_path_factory.mktemp("eval") / "rates"
    keys = {"eval.limit": 40, "eval.samples": 4, "eval.temperature": 1}
    evaluate("tiny", keys, out=out, split="train")
    rows = map(json.loads, (out / "tasks.jsonl").read_text(encoding="utf-8").splitlines())
    return out, {row["query"]: row["pass_rate"] for row in rows}


def asked(run, step):
    return [episode["task"]["query"] for episode in run.rollouts("train", step)]


def test_only_learnable_tasks_are_trained_on_and_the_easy_come_first(stored, tmp_path, no_charts):
    out, rates = stored
    keys = {"curriculum.pass_rates": out, "curriculum.easy_first": "pass_rate"}
    run = train("rlvr", BRIEF | keys, out=tmp_path, quiet=True)
    steps = [[rates[query] for query in asked(run, step)] for step in range(1, 5)]
    assert all(0 < rate < 1 for step in steps for rate in step)
    assert min(steps[0]) >= max(steps[-1]) and fmean(steps[0]) > fmean(steps[-1])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"curriculum.pass_rates": "nowhere"}, "has no tasks.jsonl"),
        ({"curriculum.easy_first": "level"}, "no number in a column 'level'"),
        ({"curriculum.easy_first": "pass_rate"}, "needs a stored evaluation"),
        ({"curriculum.pass_rates": "STORED", "data.train": "word-problems"}, "0 were measured"),
    ],
)
def test_a_curriculum_that_cannot_be_followed_leaves_no_folder(keys, cause, stored, tmp_path):
    keys = {key: stored[0] if value == "STORED" else value for key, value in keys.items()}
    with pytest.raises(UserError, match=cause):
        train("rlvr", BRIEF | keys, out=tmp_path / "run", quiet=True)
    assert not (tmp_path / "run").exists()


def test_live_rates_spend_most_places_on_the_learnable_tasks():
    curriculum, chosen = Curriculum(live=PassRates()), []
    for step in range(40):
        tasks = curriculum.choose(TASKS, 6 * step, 6 * step + 6, seed=0, done=0)
        assert len({task.query for task in tasks}) == 6
        # One task in six is solved half of the time, and the others never.
        rewards = [[float(task.info["level"] % 6 == 0), 0.0] for task in tasks]
        pairs = zip(tasks, rewards, strict=True)
        curriculum.record([[Episode(task, rewards=[r]) for r in own] for task, own in pairs])
        chosen += [own[0] for own in rewards]
    assert fmean(chosen[-60:]) > 0.6


def test_a_resumed_run_remembers_its_live_rates(tmp_path, no_charts, results):
    keys = BRIEF | {"curriculum.pass_rates": "live"}
    whole = train("rlvr", keys, out=tmp_path / "whole", quiet=True)
    train("rlvr", keys | {"steps": 2}, out=tmp_path / "parts", quiet=True)
    parts = train("rlvr", keys, out=tmp_path / "parts", quiet=True, resume=True)
    assert [asked(parts, step) for step in (3, 4)] == [asked(whole, step) for step in (3, 4)]
    assert set(asked(whole, 3)) & set(asked(whole, 2) + asked(whole, 1))


@given(st.integers(1, 60), st.integers(0, 9), st.floats(0, 1), st.booleans())
def test_a_step_always_gets_its_number_of_tasks(size, count, done, is_live):
    curriculum = Curriculum(by_column("level"), PassRates() if is_live else None)
    chosen = curriculum.choose(tasks := TASKS[:size], 5, 5 + count, 0, done)
    assert len(chosen) == count and all(task in tasks for task in chosen)
