"""The claims of the lesson on best-of-n, checked by running the lesson itself."""

import numpy as np
import pytest

from tests.claims.lessons import run_lesson

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lesson():
    """Each result has a figure for each seed."""
    return run_lesson("v0_4_3_best_of_n")


def test_more_samples_help_unless_the_scorer_is_wrong(lesson):
    chosen = lesson["chosen"]
    assert (chosen["best by verifier"][:, -1] > 0.97).all()
    assert (chosen["best by log-probability"][:, -1] > 0.9).all()
    assert (chosen["majority vote"][:, -1] > max(lesson["greedy"]["no training"]) + 0.2).all()
    sloppy = chosen["best by sloppy verifier"]
    assert (sloppy[:, -1] < sloppy[:, 0] - 0.1).all()


def test_four_rounds_of_rejection_sampling_match_grpo(lesson):
    greedy, sampled = lesson["greedy"], lesson["sampled"]
    start = max(*greedy["no training"], *sampled["no training"])
    for name in "rejection, 4 rounds", "GRPO":
        assert len(sampled[name]) == 3 and min(sampled[name]) > start + 0.3
    assert abs(np.mean(sampled["GRPO"]) - np.mean(sampled["rejection, 4 rounds"])) < 0.04


def test_one_round_is_weaker_and_greedy_decoding_hides_some_of_that(lesson):
    greedy, sampled = lesson["greedy"], lesson["sampled"]
    assert np.mean(greedy["rejection, 1 round"]) > np.mean(sampled["rejection, 1 round"]) + 0.1
    assert max(sampled["rejection, 1 round"]) < min(sampled["rejection, 4 rounds"]) - 0.1


def test_one_logit_bias_matches_grpo(lesson):
    for decoding in "greedy", "sampled":
        assert lesson["biased"][decoding] > np.mean(lesson[decoding]["GRPO"]) - 0.03
