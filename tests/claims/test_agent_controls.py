"""What lab v0.5's lessons say of their controls, checked by running the lessons themselves."""

from statistics import fmean

import pytest

from agentrl_lab.course import trials
from tests.claims.lessons import run_lesson

pytestmark = pytest.mark.slow


@pytest.fixture
def figures(monkeypatch):
    """Runs a lesson, and gives a column of the tables that it prints: each row's seeds."""
    rows, print_figures = {}, trials.print_figures

    def record(table, *metrics):
        print_figures(table, *metrics)
        for label, seeds in table.items():
            rows[label.partition(":")[0]] = [getattr(seed, "held_out", seed) for seed in seeds]

    def run(lesson, metric):
        run_lesson(lesson)
        return {label: [seed[metric] for seed in seeds] for label, seeds in rows.items()}

    monkeypatch.setattr(trials, "print_figures", record)
    return run


def start(rows):
    return max(rows["start, sampled"] + rows["start, greedy"])


def controls(rows):
    return rows["logit bias"] + rows["rejection sampling"]


def test_in_the_house_every_kind_of_credit_beats_both_controls(figures):
    rows = figures("v0_5_4_credit", "accuracy")
    assert min(controls(rows)) > start(rows) + 0.05
    for method in "GRPO", "GRPO, discounted", "GiGPO":
        assert min(rows[method]) > max(controls(rows))


def test_in_search_both_controls_match_rl(figures):
    rows = figures("v0_5_5_search", "accuracy")
    assert min(rows["RL"]) > start(rows) + 0.25
    assert fmean(rows["logit bias"]) > fmean(rows["RL"]) - 0.03
    assert fmean(rows["rejection sampling"]) > fmean(rows["RL"]) - 0.06


def test_with_notes_a_bias_matches_rl_and_rejection_sampling_does_not(figures):
    rows = figures("v0_5_6_context", "accuracy")
    assert min(rows["RL, notes"] + rows["logit bias"]) > 0.95
    assert max(start(rows), *rows["rejection sampling"]) < 0.65
    assert max(rows["RL, window"]) < 0.4


def test_in_code_rejection_sampling_matches_rl_and_a_bias_does_not(figures):
    rows = figures("v0_5_7_code", "accuracy")
    (rl,), (bias,) = rows["RL, hidden tests"], rows["logit bias"]
    assert rl > max(start(rows), bias) + 0.05
    assert min(rows["rejection sampling"]) > rl - 0.03
    assert max(rows["RL, visible tests"]) < 0.05


def test_in_werewolf_rl_beats_both_controls(figures):
    rows = figures("v0_5_8_werewolf", "win_rate")
    assert min(rows["RL"]) > 0.9
    assert max(start(rows), *controls(rows), *rows["with hindsight"]) < 0.5


def test_in_nim_self_play_beats_both_controls(figures):
    rows = figures("v0_5_9_self_play", "win_rate/first/perfect")
    assert rows["RL"] == [pytest.approx(9 / 11)]  # every pile that can be won
    assert max(start(rows), *controls(rows)) < 0.5
