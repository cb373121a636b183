"""Graded tests for agents on OpenRLHF. Each takes your function as its argument.

The log lines here are synthetic. They have the form of OpenRLHF's.
"""

import copy
import math

from agentrl_lab.course.expect import expect_equal, require
from agentrl_lab.course.grading import Mistake

GOOD = {
    "observation_tokens": [5, 6, 7, 8, 9, 10],
    "action_ranges": [(1, 3), (4, 6)],
    "rollout_log_probs": [0.0, -0.5, -0.1, 0.0, -0.2, -0.3],
    "reward": 1.0,
}


def expect_faults(rollout_faults, changes, want, advice, max_length=6):
    rollout = copy.deepcopy(GOOD | changes)
    got = rollout_faults(rollout, max_length)
    require(rollout == GOOD | changes, "You changed rollout in place. Only read from it.")
    require(isinstance(got, list), f"You returned {got!r:.80}. Return a list of names.")
    if got != want:
        case = f"6 tokens, a limit of {max_length} and {changes or 'no other change'}"
        raise Mistake(f"{advice} For {case}, expected {want} but got {got}.")


def test_good_rollouts_have_no_faults(rollout_faults):
    advice = "Exactly max_length tokens are allowed, and a range may run from 1 to the very end."
    expect_faults(rollout_faults, {}, [], advice)
    for changes, advice in [
        ({"action_ranges": [(2, 3), (3, 5)]}, "A range may start where the previous one ends."),
        ({"rollout_log_probs": None}, "The log-probabilities may be None."),
        ({"reward": 0.0}, "A reward of 0.0 is a float like any other."),
    ]:
        expect_faults(rollout_faults, changes, [], advice, max_length=9)


def test_bad_ranges(rollout_faults):
    for ranges, advice in [
        ([(0, 3)], "The first token cannot be an action, since nothing predicts it."),
        ([(2, 2)], "An empty range is a fault."),
        ([(3, 2)], "A backward range is a fault."),
        ([(4, 7)], "A range must not go past the last token."),
        ([(1, 4), (3, 6)], "Ranges must not overlap."),
        ([(4, 6), (1, 3)], "Ranges must be in order."),
        ([(2, 2), (4, 6)], "A later good range must not hide an earlier bad one."),
        ([(2, 2), (4, 4)], "Name each rule once."),
    ]:
        expect_faults(rollout_faults, {"action_ranges": ranges}, ["ranges"], advice, max_length=9)


def test_the_other_rules(rollout_faults):
    expect_faults(rollout_faults, {}, ["too long"], "Compare the tokens with max_length.", 5)
    for changes, want, advice in [
        ({"action_ranges": []}, "no actions", "A rollout needs at least one range."),
        ({"rollout_log_probs": [-0.1] * 4}, "log-probs", "Every token needs a log-probability."),
        ({"rollout_log_probs": [-0.1] * 7}, "log-probs", "Too many are a fault too."),
        ({"rollout_log_probs": []}, "log-probs", "An empty list is not None."),
        ({"reward": 1}, "reward", "An int is not a float."),
        ({"reward": None}, "reward", "None is not a float."),
        ({"reward": math.nan}, "reward", "The reward must be finite."),
        ({"reward": -math.inf}, "reward", "The reward must be finite."),
    ]:
        expect_faults(rollout_faults, changes, [want], advice)
    changes = {"action_ranges": [(0, 1)], "rollout_log_probs": [0.0], "reward": 0}
    want = ["too long", "ranges", "log-probs", "reward"]
    expect_faults(rollout_faults, changes, want, "Report every fault, in the given order.", 5)


def test_the_lines_of_two_trainers(read_steps):
    log = (
        "(PPOTrainer pid=7) INFO ppo_trainer.py:5] ✨ Global step 9: {'reward': 0.5, 'kl': 0}\n"
        "(TrainingActor pid=8) INFO Global step 10: {'reward': 0.75} [repeated {2}x]\n"
    )
    first, second = {"reward": 0.5, "kl": 0.0}, {"reward": 0.75}
    mistakes = {
        "You left the steps' numbers as text. Convert them with int.": {"9": first, "10": second},
        "You left the values as text. Convert them with float.": {
            9: {"reward": "0.5", "kl": "0"},
            10: {"reward": "0.75"},
        },
        "You lost the second line, which has no ✨ and a number of two digits.": {9: first},
    }
    expect_equal(read_steps(log), {9: first, 10: second}, "two steps", mistakes)


def test_every_kind_of_name_and_number(read_steps):
    got = read_steps("Global step 1: {'rollout/reward_mean': -0.25, 'actor_lr': 1e-06}")
    mistakes = {
        "A name may hold a slash.": {1: {"actor_lr": 1e-6}},
        "You cut a number off at its exponent.": {1: {"rollout/reward_mean": -0.25, "actor_lr": 1}},
    }
    want = {1: {"rollout/reward_mean": -0.25, "actor_lr": 1e-6}}
    expect_equal(got, want, "a negative and a small number", mistakes)
    advice = "You must keep nan and inf, which show that a run has failed. float reads them."
    try:
        got = read_steps("Global step 1: {'a': nan, 'b': inf, 'c': -inf}")
    except (ValueError, NameError) as error:
        raise Mistake(advice) from error
    shown = {name: str(value) for name, value in got.get(1, {}).items()}
    require(shown == {"a": "nan", "b": "inf", "c": "-inf"}, f"{advice} You returned {got}.")


def test_other_lines_are_ignored(read_steps):
    expect_equal(read_steps(""), {}, "an empty log")
    log = (
        "Train epoch [1/1]: 50%| act_loss=0.1, reward=0.5\n"
        "Evaluation completed, global_step 2, eval_metrics: {'eval_default_pass1': 0.5}\n"
        "Global step 3: {'reward': 0.5, 'kl': 0.0\n"
        "checkpoint_states: {'global_step': 2}\n"
    )
    mistakes = {"You read a line that was cut off.": {3: {"reward": 0.5, "kl": 0.0}}}
    expect_equal(read_steps(log), {}, "a log with no complete step", mistakes)


def test_a_resumed_run(read_steps):
    log = "Global step 2: {'a': 1.0, 'b': 1.0}\nGlobal step 2: {'a': 2.0}"
    mistakes = {
        "You kept the earlier line. Keep the later one.": {2: {"a": 1.0, "b": 1.0}},
        "You merged the two lines. Keep only the later one.": {2: {"a": 2.0, "b": 1.0}},
    }
    expect_equal(read_steps(log), {2: {"a": 2.0}}, "a repeated step", mistakes)


def expect_signs(warning_signs, values, patience, want, mistakes):
    """`values` are those of the metric x from step 1 on. None leaves it out of that step."""
    steps = {n: {} if x is None else {"x": x} for n, x in enumerate(values, start=1)}
    given = copy.deepcopy(steps)
    got = warning_signs(given, {"x": (0, 1)}, patience)
    require(given == steps, "You changed steps in place. Only read from it.")
    expect_equal(got, want, f"x = {values}, limits (0, 1) and patience {patience}", mistakes)


def test_a_metric_that_stays_outside(warning_signs):
    mistakes = {
        "You gave the first step outside. Give the step that completes the count.": {"x": 2},
        "You waited one step too long.": {"x": 5},
        "You gave the last such step. Keep the first.": {"x": 6},
    }
    expect_signs(warning_signs, [0.5, 2, 2, 2, 2, 2], 3, {"x": 4}, mistakes)
    expect_signs(warning_signs, [-1, 2], 2, {"x": 2}, {"Check both limits.": {}})
    expect_signs(warning_signs, [0.5, 2], 1, {"x": 2}, {})


def test_a_metric_that_comes_back(warning_signs):
    mistakes = {"A value inside the limits must reset the count.": {"x": 4}}
    expect_signs(warning_signs, [2, 2, 0.5, 2, 2], 3, {}, mistakes)
    for limit in (0, 1):
        mistakes = {"A value equal to a limit is inside.": {"x": 1}}
        expect_signs(warning_signs, [limit], 1, {}, mistakes)
    mistakes = {"A step without the metric must not reset the count.": {}}
    expect_signs(warning_signs, [2, None, 2], 2, {"x": 3}, mistakes)


def test_values_that_are_not_finite(warning_signs):
    for value in (math.nan, math.inf, -math.inf):
        mistakes = {"A value that is nan or infinite is wrong at once.": {}}
        expect_signs(warning_signs, [0.5, value, 0.5], 3, {"x": 2}, mistakes)
        got = warning_signs({7: {"loss": value, "low": -1e9, "high": 1e9}}, {}, 1)
        mistakes = {"Check the metrics that have no limits too.": {}}
        expect_equal(got, {"loss": 7}, f"a loss of {value} with no limits", mistakes)


def test_several_metrics_in_any_order(warning_signs):
    steps = {30: {"x": 2, "y": 2}, 10: {"x": 2, "y": 0}, 20: {"x": 2, "y": 2}}
    got = warning_signs(steps, {"x": (0, 1), "y": (0, 1), "z": (1, 2)}, 2)
    mistakes = {"Go through the steps in the order of their numbers.": {"x": 10}}
    expect_equal(got, {"x": 20, "y": 30}, "the steps 30, 10 and 20", mistakes)
