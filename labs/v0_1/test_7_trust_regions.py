"""Graded tests for the trust-region exercises. Each takes your function as its argument."""

from math import inf, nan

import torch

from agentrl_lab.course.expect import call, expect, gradient, require, trainable


def estimate_and_size(importance_estimate, *tensors):
    copies = [tensor.clone() for tensor in tensors]
    got = importance_estimate(*tensors)
    require(all(map(torch.equal, tensors, copies)), "You changed an input in place.")
    require(
        isinstance(got, tuple) and len(got) == 2 and all(map(torch.is_tensor, got)),
        "Return a tuple of two tensors: the estimate and the effective sample size.",
    )
    return got


def test_the_estimate_and_its_size(importance_estimate):
    values = torch.tensor([2.0, -4.0, 3.0])
    new, old = torch.tensor([0.25, 0.25, 0.75]).log(), torch.tensor([0.5, 0.5, 0.25]).log()
    estimate, size = estimate_and_size(importance_estimate, values, new, old)
    case = "the values 2 -4 3 with ratios 0.5 0.5 3"
    mistakes = {
        "Your ratio is old / new. It should be new / old.": -1,
        "You divided by the sum of the ratios, not by the number of samples.": 2,
        "You summed over the samples instead of averaging.": 8,
        "You did not weight the values by the ratios.": 1 / 3,
    }
    expect(estimate, 8 / 3, f"the estimate from {case}", mistakes)
    mistakes = {
        "You did not square the sum of the ratios.": 4 / 3 / (9.5 / 9),
        "You returned a share of the batch, not a number of samples.": 16 / 9.5 / 3,
    }
    expect(size, 16 / 9.5, f"the effective size of {case}", mistakes)


def test_the_estimate_keeps_its_gradient(importance_estimate):
    log_probs, old = trainable(-1, -2), torch.tensor([-1.0, -2.0])
    estimate, _ = estimate_and_size(importance_estimate, torch.tensor([4.0, -2.0]), log_probs, old)
    expect(gradient(estimate, log_probs), [2, -1], "the gradient with values 4 -2 and ratios 1 1")


def test_ratios_that_round_to_zero(importance_estimate):
    new = torch.tensor([-200.0, -200.0, -400.0])
    _, size = estimate_and_size(importance_estimate, torch.ones(3), new, -torch.ones(3))
    mistakes = {"Your ratios rounded to 0 or overflowed. Subtract the largest log-ratio.": nan}
    expect(size, 2, "the effective size with log-ratios -199 -199 -399", mistakes)


def test_two_actions(categorical_kl):
    mistakes = {
        "You computed KL(new ‖ old). The old probabilities are the weights.": 0.19274,
        "Your sign is flipped: a KL divergence is never negative.": -0.22314,
        "You averaged over the actions instead of summing.": 0.11157,
        "You used base 2. Use the natural logarithm.": 0.32193,
    }
    got = call(categorical_kl, torch.tensor([0.5, 0.5]), torch.tensor([0.8, 0.2]))
    expect(got, 0.22314, "old 0.5 0.5 and new 0.8 0.2", mistakes)


def test_one_divergence_for_each_state(categorical_kl):
    old = torch.tensor([[[0.5, 0.25, 0.25], [0.1, 0.2, 0.7]]])
    new = torch.tensor([[[0.25, 0.25, 0.5], [0.1, 0.2, 0.7]]])
    mistakes = {"You summed over every axis. Sum over the last one only.": 0.17329}
    expect(call(categorical_kl, old, new), [[0.17329, 0]], "inputs of shape (1, 2, 3)", mistakes)


def test_probabilities_of_zero(categorical_kl):
    certain, even = torch.tensor([1.0, 0.0, 0.0]), torch.tensor([0.5, 0.5, 0.0])
    mistakes = {"0 × log 0 is NaN in torch. An action with old probability 0 must add 0.": nan}
    expect(call(categorical_kl, certain, even), 0.69315, "old 1 0 0 and new 0.5 0.5 0", mistakes)
    expect(call(categorical_kl, even, certain), inf, "old 0.5 0.5 0 and new 1 0 0")


def rising(fraction):
    return 3 + fraction, fraction**2


def test_halves_until_the_kl_is_small_enough(line_search):
    mistakes = {
        "You did not check the KL.": 1,
        "You went on after the first acceptable fraction.": 1 / 512,
    }
    expect(line_search(rising, 0.02, 10), 0.125, "KL = fraction² and max_kl 0.02", mistakes)
    mistakes = {"You did not try the full step first.": 0.5}
    expect(line_search(rising, 2.0, 10), 1, "KL = fraction² and max_kl 2", mistakes)
    mistakes = {"A KL that equals max_kl is acceptable.": 0.25}
    expect(line_search(rising, 0.25, 10), 0.5, "KL = fraction² and max_kl 0.25", mistakes)


def test_the_surrogate_must_rise(line_search):
    for start in (3.0, -3.0):
        got = line_search(lambda f, start=start: (start + f * (0.5 - f), 0.0), 0.1, 10)
        mistakes = {
            "You did not compare the surrogate with that of measure(0.0).": 1,
            "You accepted a surrogate that is only equal to the old one.": 0.5,
        }
        expect(got, 0.25, f"the surrogate {start} + fraction × (0.5 - fraction)", mistakes)


def test_no_acceptable_fraction(line_search):
    mistakes = {
        "You returned the last fraction that you tried, although it failed.": 0.25,
        "You returned a fraction beyond the allowed tries.": 0.125,
    }
    expect(line_search(rising, 0.02, 3), 0, "KL = fraction², max_kl 0.02 and 3 tries", mistakes)
    expect(line_search(rising, 0.02, 4), 0.125, "KL = fraction², max_kl 0.02 and 4 tries")


def test_nan_is_not_acceptable(line_search):
    mistakes = {"You accepted a NaN. Every comparison with NaN is false.": 1}
    for name, result in ("surrogate", (nan, 0.0)), ("KL", (9.0, nan)):
        got = line_search(lambda f, result=result: result if f == 1 else rising(f), 2.0, 10)
        expect(got, 0.5, f"a full step whose {name} is NaN", mistakes)


def step_taken(trust_region_step, probs, states, actions, advantages, step_size, max_kl):
    """How much each logit changed."""
    logits = torch.tensor(probs).log() + 1
    batch = map(torch.tensor, (states, actions, advantages))
    got = call(trust_region_step, logits, *batch, step_size, max_kl)
    require(torch.is_tensor(got) and got.shape == logits.shape, "Return the whole new table.")
    require(not logits.requires_grad, "You made `logits` collect a gradient. Use a clone of it.")
    require(not got.requires_grad, "The new table must carry no gradient.")
    return got - logits


def test_the_example_of_the_lesson(trust_region_step):
    example = [[0.5, 0.5]], [0, 0], [0, 1], [1.0, -1.0], 2.0
    mistakes = {"You did not multiply the gradient by step_size.": [[0.5, -0.5]]}
    got = step_taken(trust_region_step, *example, 1.0)
    expect(got, [[1, -1]], "the change of the logits in the lesson's example, max_kl 1", mistakes)
    mistakes = {
        "You took the full step, which leaves the trust region.": [[1, -1]],
        "You stepped against the gradient. The surrogate must rise.": [[-0.25, 0.25]],
    }
    got = step_taken(trust_region_step, *example, 0.05)
    expect(got, [[0.25, -0.25]], "the change in the lesson's example, max_kl 0.05", mistakes)


def test_the_kl_is_a_mean_over_the_visited_states(trust_region_step):
    probs = [[0.5, 0.25, 0.25], [0.2, 0.3, 0.5], [0.1, 0.1, 0.8], [0.6, 0.2, 0.2]]
    batch = [2, 2, 2, 0], [0, 0, 2, 1], [2.0, 1.0, -1.0, 1.0]
    full = torch.tensor([[-0.5, 0.75, -0.25], [0, 0, 0], [2.8, -0.2, -2.6], [0, 0, 0]])
    mistakes = {
        "Your KL is too small. Average over the batch's steps, not over the table.": full / 2,
        "Your KL is too large. Use the mean of KL(old ‖ new) over the batch's steps.": full / 8,
    }
    for max_kl in (0.1, 0.35):
        got = step_taken(trust_region_step, probs, *batch, 4.0, max_kl)
        case = f"the change of the logits with the states 2 2 2 0 and max_kl {max_kl}"
        expect(got, full / 4, case, mistakes)


def test_nothing_to_learn(trust_region_step):
    got = step_taken(trust_region_step, [[0.3, 0.7]], [0, 0], [0, 1], [0.0, 0.0], 2.0, 0.05)
    expect(got, [[0, 0]], "the change of the logits when every advantage is 0")
