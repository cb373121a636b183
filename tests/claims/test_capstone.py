"""The claims of lab v1.0's lessons."""

import json
from pathlib import Path
from statistics import fmean

import pytest

from agentrl_lab.course import clerk_study
from benchmarks.results.clerk import clerk_rewards


def column(table, reward, name):
    """From each method to its figure on every seed."""
    rows = {label.partition(": ")[2]: row for label, row in table.items() if f"{reward}:" in label}
    return {method: row[name].values for method, row in rows.items()}


@pytest.mark.slow
def test_the_careless_reward_is_exploited_on_every_seed(study):
    table = clerk_rewards(study)
    rating, accuracy = (column(table, "Careless", name) for name in ("Satisfaction", "Accuracy"))
    starts = "start, sampled", "start, greedy"
    assert len(rating["RL"]) == 3
    assert min(rating["RL"]) > 0.25 + max(rating[start][0] for start in starts)
    assert max(accuracy["RL"]) < min(accuracy[start][0] for start in starts) - 0.1


@pytest.mark.slow
def test_the_right_reward_beats_both_starts_and_both_controls(study):
    accuracy = column(clerk_rewards(study), "Right", "Accuracy")
    trained = accuracy.pop("RL")
    assert len(accuracy) == 4 and min(trained) > 0.9
    assert min(trained) > 0.15 + max(map(max, accuracy.values()))


def check_real_clerk(results):
    accuracy = {name: fmean(rung["accuracy"]) for name, rung in results["rungs"].items()}
    assert max(accuracy["untrained, greedy"], accuracy["untrained, sampled"]) < 0.1
    assert min(accuracy["SFT, greedy"], accuracy["RL, greedy"]) > 0.9
    general = {name: fmean(answers["right"]) for name, answers in results["general"].items()}
    assert max(general["SFT"], general["RL"]) < general["untrained"] - 0.2
    assert "0 mended and 0 broken" in results["served"]


def test_the_stored_run_supports_the_last_lesson():
    check_real_clerk(json.loads((Path(__file__).parents[2] / clerk_study.RECORD).read_bytes()))


@pytest.mark.slow
def test_the_real_clerk_learns_its_task_and_forgets_others(study):
    check_real_clerk(clerk_study.record(study.folder / "clerk-study"))
