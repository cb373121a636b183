"""Graded tests for the policy-gradient exercises. Each takes your function as its argument."""

import torch

from agentrl_lab.course.expect import call, expect, gradient, trainable


def test_worked_example(reinforce_loss):
    mistakes = {
        "Your sign is flipped: minimising this would make good actions less likely.": -3.5,
        "You summed over the batch instead of averaging.": 7,
        "You returned a loss for each action instead of their mean.": [3, 4],
        "You averaged the two tensors before multiplying them.": 3.75,
    }
    got = call(reinforce_loss, trainable(-1, -2), torch.tensor([3.0, 2.0]))
    expect(got, 3.5, "log-probabilities -1 -2, weights 3 2", mistakes)


def test_only_the_log_probabilities_get_a_gradient(reinforce_loss):
    log_probs, weights = trainable(-1, -2, -0.5), trainable(3, -6, 0)
    loss = reinforce_loss(log_probs, weights)
    expect(gradient(loss, log_probs), [-1, 2, 0], "the gradient of log_probs with weights 3 -6 0")
    mistakes = {"You let the gradient flow into the weights. Detach them.": [1 / 3, 2 / 3, 1 / 6]}
    expect(gradient(loss, weights), [0, 0, 0], "the gradient of the weights", mistakes)


def test_mean_zero_and_deviation_one(whiten):
    mistakes = {
        "You used the sample deviation (n - 1), which is torch's default.": [1.5, -0.5, -0.5, -0.5],
        "You divided by the variance, not the deviation.": [4, -4 / 3, -4 / 3, -4 / 3],
        "You did not divide by the deviation.": [0.75, -0.25, -0.25, -0.25],
        "You did not subtract the mean.": [2.3094, 0, 0, 0],
    }
    got = call(whiten, torch.tensor([1.0, 0.0, 0.0, 0.0]))
    expect(
        got, [1.73205, -0.57735, -0.57735, -0.57735], "the values [1, 0, 0, 0]", mistakes, atol=1e-3
    )


def test_scale_does_not_matter(whiten):
    for scale in (1000.0, 0.01):
        got = call(whiten, torch.tensor([-5.0, -3.0]) * scale)
        expect(got, [-1, 1], f"{-5 * scale} and {-3 * scale}", atol=2e-3)


def test_one_value(whiten):
    mistakes = {"You divided zero by zero: a single value has no spread.": [float("nan")]}
    expect(call(whiten, torch.tensor([2.0])), [0], "the single value 2", mistakes)


def test_equal_values(whiten):
    for value, count in [(0.1, 8), (0.7, 7), (123.456, 11), (3.0, 4)]:
        got = call(whiten, torch.full((count,), value))
        noise = "You divided rounding noise by a tiny deviation. Compare the values themselves."
        expect(got, torch.zeros(count), f"{count} values of {value}", {noise: got}, atol=0)


def actor_and_critic(actor_critic_loss):
    tensors = trainable(-1, -2), trainable(1, 3), trainable(6, 2)
    return call(actor_critic_loss, *tensors, 0.25), *tensors


def test_adds_both_losses(actor_critic_loss):
    mistakes = {
        "Your advantage is value - target. It should be target - value.": 1.75,
        "You weighed the actions by the targets, with no baseline.": 8.25,
        "You left out `value_coef`.": 14.5,
        "You left out the critic's loss.": 1.5,
        "You squared the mean error instead of averaging the squared errors.": 2.5,
        "You halved the squared error. Here `value_coef` is its only factor.": 3.125,
    }
    case = "log-probabilities -1 -2, values 1 3, targets 6 2, value_coef 0.25"
    expect(actor_and_critic(actor_critic_loss)[0], 4.75, case, mistakes)


def test_each_gradient_goes_where_it_should(actor_critic_loss):
    loss, log_probs, values, targets = actor_and_critic(actor_critic_loss)
    expect(gradient(loss, log_probs), [-2.5, 0.5], "the gradient of log_probs with advantages 5 -1")
    mistakes = {
        "You let the actor's loss train the critic. Detach the advantage there.": [-1.75, -0.75],
        "You detached the values in the critic's own loss, so it cannot learn.": [0, 0],
    }
    expect(gradient(loss, values), [-1.25, 0.25], "the gradient of the values", mistakes)
    mistakes = {"You let the targets move towards the values. Detach them.": [1.25, -0.25]}
    expect(gradient(loss, targets), [0, 0], "the gradient of the targets", mistakes)
