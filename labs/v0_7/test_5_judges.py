"""Graded tests for judges and rubrics. Each takes your function as its argument."""

import torch

from agentrl_lab.course.expect import call, expect


def test_only_yes_and_no_count(yes_probability):
    logits = torch.tensor([[0.6, 0.1, 0.3], [0.2, 0.6, 0.2]]).log()
    mistakes = {
        "You took the probability among all tokens, not between the two.": [0.3, 0.2],
        "You swapped yes and no.": [0.25, 0.75],
    }
    case = "probabilities of 0.3 and 0.2 for yes, and 0.1 and 0.6 for no"
    expect(call(yes_probability, logits, 2, 1), [0.75, 0.25], case, mistakes)


def test_both_answers_are_unlikely(yes_probability):
    mistakes = {"Both probabilities rounded to 0. Work with the two logits.": [torch.nan]}
    got = call(yes_probability, torch.tensor([[0.0, 1.0, 500.0]]), 1, 0)
    expect(got, [0.7311], "logits 1 for yes, 0 for no and 500 for another token", mistakes)


def test_agreement_beyond_chance(cohens_kappa):
    verdicts, truths = [True] * 6 + [False] * 4, [True] * 3 + [False] * 7
    mistakes = {
        "That is the observed agreement. Take chance into account.": 0.7,
        "Chance is not always 0.5. It depends on how often each list says yes.": 0.4,
    }
    got = call(cohens_kappa, verdicts, truths)
    expect(got, 0.24 / 0.54, "a judge with 6 yeses in 10, of which 3 are true", mistakes)


def test_judges_that_tell_all_or_nothing(cohens_kappa):
    truths = [True, True, True, False]
    expect(call(cohens_kappa, list(truths), truths), 1, "a perfect judge")
    expect(call(cohens_kappa, [True] * 4, truths), 0, "a judge that always says yes")
    expect(call(cohens_kappa, [True, False], [False, True]), -1, "a judge that is always wrong")
    expect(call(cohens_kappa, [False] * 3, [False] * 3), 0, "two lists that always say no")


def test_weights(rubric_reward):
    mistakes = {"You ignored the weights.": 2 / 3, "Divide by the most that can be earned.": 3.5}
    got = call(rubric_reward, [True, False, True], [3.0, 1.5, 0.5])
    expect(got, 0.7, "the weights 3 and 0.5 met, and 1.5 missed", mistakes)


def test_faults(rubric_reward):
    mistakes = {"Only positive weights can be earned, so divide by those alone.": 4 / 3}
    got = call(rubric_reward, [True, False], [4.0, -1.0])
    expect(got, 1, "the weight 4 met, and the fault -1 avoided", mistakes)
    got = call(rubric_reward, [False, True], [4.0, -1.0])
    expect(got, -0.25, "only the fault -1 met, beside a weight of 4", {"Keep a negative sum.": 0})
