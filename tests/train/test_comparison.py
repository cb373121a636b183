import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agentrl_lab.errors import UserError
from agentrl_lab.runs.statistics import differ, interval
from agentrl_lab.train import compare
from agentrl_lab.train.comparison import on_one_budget
from agentrl_lab.train.resolve import load_config

SHORT = {"steps": 1, "eval.limit": 2, "rollout.prompts": 1, "rollout.max_new_tokens": 4}
seeds = st.lists(st.integers(0, 99), min_size=2, max_size=6, unique=True)


@given(seeds, seeds)
def test_the_verdict_is_welchs(first, second):
    assert differ(first, second) == (stats.ttest_ind(first, second, equal_var=False).pvalue < 0.05)
    middle, half = interval(first)
    low, high = stats.ttest_1samp(first, 0).confidence_interval()
    assert (middle - half, middle + half) == pytest.approx((low, high))


def test_one_case_in_three_hundred_is_noise_however_well_seeds_agree():
    assert not differ([1.0] * 3, [299 / 300] * 3, cases=300)
    assert differ([1.0] * 3, [0.9] * 3, cases=300)
    assert not differ([1.0], [0.0])


def test_the_best_of_six_equal_configs_is_rarely_called_better():
    alarms = 0
    for scores in np.random.default_rng(0).normal(size=(300, 6, 3)):
        best, *others = sorted(scores, key=np.mean, reverse=True)
        alarms += any(differ(best, other, pairs=15) for other in others)
    assert alarms <= 0.05 * 300


def test_smaller_steps_get_more_of_them():
    configs = {
        "a": load_config("rlvr", {"steps": 10}),
        "b": load_config("rlvr", {"rollout.samples": 2}),
        "c": load_config("dpo", {"batch_size": 16}),
    }
    fitted, said = on_one_budget(configs)
    assert [config.steps for config in fitted.values()] == [10, 40, 20]
    assert "640 examples" in said


def test_finished_runs_are_kept_and_text_stays_text(said, tmp_path):
    vary = {"system_prompt": ["<script>$\\x$/..", "b"]}
    first = compare(["rlvr"], SHORT, vary=vary, seeds=1, out=tmp_path)
    assert "One seed cannot tell" in str(first)
    kept = [runs[0].summary for runs in first.groups.values()]

    said.clear()
    again = compare(["rlvr"], SHORT, vary=vary, seeds=2, out=tmp_path)
    assert [runs[0].summary for runs in again.groups.values()] == kept
    assert ["already finished" in line for line in said[1:]] == [True, True, False, False]
    assert {"held-out", "reward", "KL", "length", "seconds"} <= set(again.table()[0])
    assert "within the noise" in str(again)
    page = again.write(tmp_path).read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page
    with pytest.raises(UserError, match=r"optim\.lr was"):
        compare(["rlvr"], SHORT | {"optim.lr": 1}, vary=vary, out=tmp_path)
    with pytest.raises(UserError, match="has 1 steps, not 2"):
        compare(["rlvr"], SHORT | {"steps": 2}, vary=vary, out=tmp_path)


def test_the_command_measures_each_run_in_its_own_process(cli, tmp_path):
    words = "cartpole-ppo steps=1 eval.limit=2 --vary algo.epochs=1,2 --seeds 1".split()
    code, output = cli("compare", *words, "--out", tmp_path)
    assert (code, "memory (MB)" in output) == (0, True)
    with (tmp_path / "comparison.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["config"] for row in rows] == ["algo.epochs=1", "algo.epochs=2"]
    assert all(float(row["memory (MB)"]) > 50 for row in rows)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rlvr seed=1", "--seeds"),
        ("rlvr --vary steps=1,2", "one budget"),
        ("rlvr --vary algo.estimator", "key=a,b,c"),
        ("rlvr rlvr", "listed twice"),
        ("steps=1", "at least one recipe"),
        ("rlvr --vary algo.estimator=rloo,nope", "algo.estimator=nope"),
    ],
)
def test_a_mistake_is_found_before_anything_trains(cli, tmp_path, words, message):
    code, output = cli("compare", *words.split(), "--out", tmp_path / "out")
    assert (code, message in output) == (2, True)
    assert not (tmp_path / "out").exists()
