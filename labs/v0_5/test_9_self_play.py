"""Graded tests for the self-play exercises. Each takes your function as its argument."""

import random
from collections import Counter

from agentrl_lab.course.expect import call, expect, require
from agentrl_lab.course.grading import Mistake


def test_hard_opponents_are_met_more_often(opponent_probabilities):
    mistakes = {
        "You weighed by the win rate, which prefers easy opponents.": [0.9 / 1.5, 0.6 / 1.5],
        "Your weights do not add up to 1. Divide by their sum.": [0.1, 0.4],
    }
    got = call(opponent_probabilities, [1.0, 1.0], [0.9, 0.6], 1.0)
    expect(got, [0.2, 0.8], "equal shares, win rates 0.9 and 0.6, and focus 1", mistakes)


def test_shares_and_focus(opponent_probabilities):
    mistakes = {
        "You left out the shares.": [0.2, 0.8],
        "`focus` is the power of 1 - win_rate, and of nothing else.": [0.5, 0.5],
    }
    got = call(opponent_probabilities, [2.0, 1.0], [0.75, 0.5], 2.0)
    expect(got, [1 / 3, 2 / 3], "shares 2 and 1, win rates 0.75 and 0.5, and focus 2", mistakes)
    got = call(opponent_probabilities, [3.0, 1.0], [1.0, 0.2], 0.0)
    expect(got, [0.75, 0.25], "shares 3 and 1, and focus 0")


def test_a_policy_that_beats_everyone(opponent_probabilities):
    got = call(opponent_probabilities, [3.0, 1.0], [1.0, 1.0], 1.0)
    expect(got, [0.75, 0.25], "shares 3 and 1, and win rates of 1")
    got = call(opponent_probabilities, [3.0, 1.0], [1.0, 0.5], 1.0)
    mistakes = {"Use the shares alone only if all the weights are 0.": [0.75, 0.25]}
    expect(got, [0.0, 1.0], "shares 3 and 1, and win rates 1 and 0.5", mistakes)


def test_a_group_meets_one_opponent(draw_opponents):
    got = call(draw_opponents, ["a", "b", "c"], [0.3, 0.3, 0.4], 20, 3, random.Random(0))
    require(isinstance(got, list) and len(got) == 60, "Return a list of 20 × 3 = 60 opponents.")
    if any(len(set(got[start : start + 3])) > 1 for start in range(0, 60, 3)):
        raise Mistake("A group's games met different opponents. Draw once, and repeat it in a row.")


def test_draws_follow_the_probabilities(draw_opponents):
    counts = Counter(call(draw_opponents, list("abc"), [0.8, 0.2, 0.0], 2000, 1, random.Random(1)))
    shares = [counts[name] / 2000 for name in "abc"]
    mistakes = {"You ignored the probabilities.": [1 / 3] * 3}
    expect(shares, [0.8, 0.2, 0.0], "the shares of 2,000 groups", mistakes, atol=0.04)


def test_draws_can_be_repeated(draw_opponents):
    a, b, c = (draw_opponents([1, 2], [0.5, 0.5], 40, 2, random.Random(s)) for s in (5, 5, 6))
    if a != b or a == c:
        raise Mistake("Your draws do not follow `rng`. Use its methods, not the module's.")


RESULTS = {"aa": [1, 0], "ab": [1, 1, 0.5, 0.5], "ba": [0, None, 1, 0], "bb": [0, None]}


def test_every_pair_plays_once(cross_play_table):
    played = []

    def play(first, second):
        played.append(first + second)
        return RESULTS[first + second]

    got = call(cross_play_table, ["a", "b"], play)
    mistakes = {
        "You swapped rows and columns.": [[(0.5, 2), (1 / 3, 3)], [(0.75, 4), (0, 1)]],
        "You counted dropped games as losses.": [[(0.5, 2), (0.75, 4)], [(0.25, 4), (0, 2)]],
    }
    expect(got, [[(0.5, 2), (0.75, 4)], [(1 / 3, 3), (0, 1)]], f"the results {RESULTS}", mistakes)
    require(sorted(played) == sorted(RESULTS), f"Call play once for each cell, not for {played}.")


def test_worst_cases(worst_cases):
    got = call(worst_cases, [[0.9, 0.4, 0.6], [0.7, 0.8, 0.3]])
    require(isinstance(got, tuple | list) and len(got) == 2, "Return two lists.")
    case = "the rows (0.9, 0.4, 0.6) and (0.7, 0.8, 0.3)"
    expect(got[0], [0.4, 0.3], case, {"You took each row's best case.": [0.9, 0.8]})
    mistakes = {
        "The table holds the row's wins. A column player wins 1 minus that.": [0.7, 0.4, 0.3],
        "A column player's worst case is where the row player wins most.": [0.3, 0.6, 0.7],
    }
    expect(got[1], [0.1, 0.2, 0.4], f"the column players of {case}", mistakes)
