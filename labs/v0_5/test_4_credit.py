"""Graded tests for step-level credit. Each takes your function as its argument."""

import torch

from agentrl_lab.course.expect import call, expect, expect_equal
from agentrl_lab.course.grading import Mistake


def centred(rows):
    if rows.ndim != 2:
        raise Mistake("compare takes (groups, members). Add a dimension with [None].")
    if rows.shape[1] < 2:
        raise Mistake("You called compare for a state that was met only once.")
    return rows - rows.mean(dim=1, keepdim=True)


def test_steps_are_compared_within_a_state(step_advantages):
    states, returns = ["a", "b", "a", "c", "b", "b"], torch.tensor([1.0, 6.0, 3.0, 5.0, 0.0, 3.0])
    mistakes = {
        "You compared all steps together, whatever their state.": returns - 3,
        "A state that was met only once gets 0, not its return.": [-1, 3, 1, 5, -3, 0],
    }
    got = call(step_advantages, states, returns, centred)
    expect(got, [-1, 3, 1, 0, -3, 0], f"states {states} and returns {returns.tolist()}", mistakes)


def test_both_levels_are_added(gigpo_advantages):
    rewards, states = [[0, 0, 1], [0, 0]], [["a", "a", "b"], ["a", "c"]]
    # The returns from state a are 0.25, 0.5 and 0.
    mistakes = {
        "You left out the discount.": [0.5 + 2 / 3, 0.5 + 2 / 3, 0.5, -0.5 - 4 / 3, -0.5],
        "You left out the episode's advantage.": [0, 0.5, 0, -0.5, 0],
        "You left out `weight`.": [0.5, 0.75, 0.5, -0.75, -0.5],
    }
    got = call(gigpo_advantages, rewards, states, 0.5, 2.0, centred)
    case = f"rewards {rewards}, states {states}, gamma 0.5 and weight 2"
    expect(got, [0.5, 1.0, 0.5, -1.0, -0.5], case, mistakes)


def test_rewards_before_the_end(gigpo_advantages):
    rewards, states = [[2, 4], [1], [0, 0, 8]], [["a", "b"], ["b"], ["a", "c", "b"]]
    got = call(gigpo_advantages, rewards, states, 0.5, 1.0, centred)
    want = [1 + 1, 1 - 1 / 3, -4 - 10 / 3, 3 - 1, 3, 3 + 11 / 3]
    expect(got, want, f"rewards {rewards}, states {states}, gamma 0.5 and weight 1")
