"""Graded tests for choosing among samples. Each takes your function as its argument."""

import itertools
import random
from statistics import fmean

from agentrl_lab.course.expect import call, expect, expect_equal, require
from agentrl_lab.course.grading import Mistake


def test_the_best_of_two(best_of_n_accuracy):
    # Of the six pairs, the scores 9, 7 and 4 win three, two and one.
    mistakes = {
        "You chose the lowest score. Higher is better.": 1 / 3,
        "You returned pass@n, as if the scorer always recognised a right sample.": 5 / 6,
        "You drew with replacement, so a sample could be drawn twice.": 0.625,
        "You returned the share of right samples, which is the answer only for n = 1.": 0.5,
        "You looked only at the best of all the samples, or at one draw. Count every draw.": 1,
    }
    got = call(best_of_n_accuracy, [4.0, 9.0, 1.0, 7.0], [True, True, False, False], 2)
    expect(got, 2 / 3, "scores 4, 9, 1, 7, of which 4 and 9 are right, and n 2", mistakes)


def test_tied_scores_share_their_draws(best_of_n_accuracy):
    mistakes = {
        "One of the tied samples always won. They are equally likely to be chosen.": 0,
        "One of the tied samples always won, or a tie counted as right. Take their mean.": 1,
    }
    got = best_of_n_accuracy([5.0, 5.0, 5.0, 2.0], [False, False, True, True], 4)
    expect(got, 1 / 3, "scores 5, 5, 5, 2, of which the last two are right, and n 4", mistakes)


def test_every_draw_has_its_winner(best_of_n_accuracy):
    rng = random.Random(0)
    for count in [1, 2, 3, 4, 5, 6, 7] * 4:
        scores = [rng.choice([-2.5, -1.0, 0.0, 0.5, 3.0]) for _ in range(count)]
        right = [rng.random() < 0.5 for _ in range(count)]
        for n in range(1, count + 1):
            want = fmean(
                fmean(right[i] for i in draw if scores[i] == max(scores[j] for j in draw))
                for draw in itertools.combinations(range(count), n)
            )
            case = f"scores {scores}, right {right} and n {n}"
            expect(call(best_of_n_accuracy, scores, right, n), want, case)


def test_too_many_draws_to_list(best_of_n_accuracy):
    # Only the best-scored sample is right, and half of all the draws hold it.
    scores, right = [0.0] * 1999 + [1.0], [False] * 1999 + [True]
    case = "2,000 samples, of which only the best is right, and n 1,000"
    try:
        got = best_of_n_accuracy(scores, right, 1000)
    except OverflowError as error:
        advice = "A count grew too large for a float. Divide the two whole numbers first."
        raise Mistake(f"{advice} For {case}, you raised {error!r}.") from error
    expect(got, 0.5, case)


def test_the_most_common_answer_wins(majority_vote):
    answers = ["19", "21", "22", "21", "9"]
    mistakes = {
        "You returned the first answer, or the least common.": "19",
        "You returned the last answer, or the largest text. Compare the counts.": "9",
        "You returned the number of votes. Return the answer.": 2,
        "You returned the answer with its count. Return the answer alone.": ("21", 2),
    }
    got = call(majority_vote, answers)
    require(got is not None, f"For {answers}, you returned None. The winner needs no half.")
    expect_equal(got, "21", str(answers), mistakes)


def test_a_tie_goes_to_the_first_answer(majority_vote):
    for first, second in itertools.permutations(["7", "8", "12"], 2):
        for answers in [first, second, second, first], [first, second, first, second]:
            mistakes = {"In a tie, choose the answer that appears first.": second}
            expect_equal(majority_vote(answers), first, str(answers), mistakes)


def test_no_answer_is_no_vote(majority_vote):
    answers = [None, None, "5", None, "0", "0"]
    if (got := call(majority_vote, answers)) is None:
        raise Mistake(f"You let None win the vote. For {answers}, expected '0'.")
    expect_equal(got, "0", str(answers))
    for answers in [], [None, None]:
        try:
            got = majority_vote(answers)
        except (IndexError, ValueError) as error:
            message = f"Return None if nobody votes. For {answers}, you raised {error!r}."
            raise Mistake(message) from error
        require(got is None, f"For {answers}, expected None but got {got!r}.")


def test_only_successes_are_kept(keep_successes):
    mistakes = {
        "You refused a reward that equals the threshold.": [[], [], []],
        "You left out the prompt with no success. Give it an empty list.": [[1, 3], [0]],
        "You kept failures too. Even a prompt's best reply must reach the threshold.": [
            [1, 3, 0],
            [0, 1],
            [0, 1, 2],
        ],
        "You returned the rewards. Return their positions.": [[1, 1], [], [1]],
        "Of two equal rewards, the earlier comes first.": [[3, 1], [], [0]],
    }
    rewards = [[0, 1, 0, 1], [0, 0], [1, 0, 0]]
    got = call(keep_successes, rewards, 1, 3)
    expect_equal(got, [[1, 3], [], [0]], f"{rewards}, threshold 1 and most 3", mistakes)


def test_each_prompt_keeps_its_best_few(keep_successes):
    mistakes = {
        "You kept every success. Keep at most `most` for each prompt.": [[2, 3, 0], [1, 0]],
        "You kept the first successes. Keep those with the highest rewards.": [[0, 2], [0, 1]],
        "You cut the list before you sorted it.": [[2, 0], [1, 0]],
        "You kept the lowest rewards. The highest comes first.": [[0, 3], [0, 1]],
        "You kept the right replies in their old order. The highest comes first.": [[2, 3], [0, 1]],
    }
    rewards = [[0.6, 0.1, 0.9, 0.7], [0.8, 1.0]]
    got = call(keep_successes, rewards, 0.5, 2)
    expect_equal(got, [[2, 3], [1, 0]], f"{rewards}, threshold 0.5 and most 2", mistakes)


def test_rewards_may_be_negative(keep_successes):
    rewards = [[-3.0, 0.0, -0.5, -1.0, -0.5]]
    got = call(keep_successes, rewards, -1.0, 8)
    expect_equal(got, [[1, 2, 4, 3]], f"{rewards}, threshold -1 and most 8")
