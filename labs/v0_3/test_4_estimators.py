"""Graded tests for the critic-free exercises. Each takes your function as its argument."""

import math
import random
import statistics

import torch

from agentrl_lab.course.expect import call, expect, gradient, require, trainable


def floats(*rows):
    return torch.tensor(rows, dtype=torch.float32)


def bools(*rows):
    return torch.tensor(rows, dtype=torch.bool)


def require_float32(got):
    require(got.dtype == torch.float32, f"You returned {got.dtype}. Training needs float32.")


def check_random_groups(function, score):
    """Compare with `score(reward, the other rewards for its prompt)`, in many shapes."""
    rng = random.Random(0)
    for prompts, samples in [(1, 2), (3, 2), (3, 3), (2, 5), (4, 8), (1, 7)]:
        groups = [[n / 10 for n in rng.sample(range(-90, 90), samples)] for _ in range(prompts)]
        want = [[score(r, row[:i] + row[i + 1 :]) for i, r in enumerate(row)] for row in groups]
        got = call(function, floats(*groups))
        expect(got, want, f"the rewards {groups}")
        require_float32(got)


def check_equal_rewards(function, noise):
    """Equal rewards must give exact zeros, alone and beside a group whose rewards differ."""
    nan = "You divided zero by zero: equal rewards have no spread."
    batch = "You tested the whole batch for equal rewards. Test each group by itself."
    # Whole numbers do not round. Once they pass, rounding is what is left to blame.
    for value, count in [(3.0, 4), (0.1, 8), (0.7, 7), (123.456, 11)]:
        zeros, case = torch.zeros(1, count), f"{count} rewards of {value}"
        got = call(function, floats([value] * count))
        mistakes = {nan: zeros / 0} if value.is_integer() else {noise: got}
        expect(got, zeros, case, mistakes, atol=0)
        got = call(function, floats([value] * count, list(range(count))))
        mistakes = {} if value.is_integer() else {batch: got[:1]}
        expect(got[:1], zeros, f"{case} beside a group that varies", mistakes, atol=0)
        require(got[1].any(), "You gave zeros to a group that varies, because another did not.")


def test_one_winner_in_four(centred_advantages):
    mistakes = {
        "Your sign is flipped: the advantage is reward - mean.": [[-0.75, 0.25, 0.25, 0.25]],
        "You left each sample out of its own baseline, which is RLOO.": [[1] + [-1 / 3] * 3],
        "You divided by the deviation, which is what Dr. GRPO leaves out.": [[1.5] + [-0.5] * 3],
        "You averaged over the prompts. A group is a row, so use dim=1.": [[0, 0, 0, 0]],
    }
    got = call(centred_advantages, floats([1, 0, 0, 0]))
    expect(got, [[0.75, -0.25, -0.25, -0.25]], "the rewards 1 0 0 0", mistakes)


def test_each_prompt_has_its_own_mean(centred_advantages):
    mistakes = {
        "You subtracted the whole batch's mean, not each group's.": [[-6, -4], [2, 8]],
        "You subtracted the groups' means along the wrong axis. Use keepdim=True.": [
            [-1, -9],
            [7, 3],
        ],
    }
    got = call(centred_advantages, floats([0, 2], [8, 14]))
    expect(got, [[-1, 1], [-3, 3]], "the groups 0 2 and 8 14", mistakes)


def test_equal_rewards_are_centred_exactly(centred_advantages):
    noise = "You left rounding noise from the mean. Compare the rewards themselves."
    check_equal_rewards(centred_advantages, noise)


def test_a_small_difference_is_kept(centred_advantages):
    expect(call(centred_advantages, floats([0, 2])), [[-1, 1]], "the rewards 0 2")
    mistakes = {"You took close rewards for equal ones. Compare them exactly.": [[0, 0]]}
    got = call(centred_advantages, floats([1024, 1024 + 2**-9]))
    expect(got, [[-(2**-10), 2**-10]], "the rewards 1024 and 1024.002", mistakes)


def test_random_centred_groups(centred_advantages):
    check_random_groups(centred_advantages, lambda r, others: r - statistics.mean([r, *others]))


def test_the_others_are_the_baseline(leave_one_out_advantages):
    mistakes = {
        "You kept each sample in its own baseline.": [[0.75, -0.25, -0.25, -0.25]],
        "You divided the others' sum by n. There are n - 1 of them.": [[1, -0.25, -0.25, -0.25]],
        "You divided the whole group's sum by n - 1. Take the sample out first.": [
            [2 / 3] + [-1 / 3] * 3
        ],
        "You compared with the others' sum, not their mean.": [[1, -1, -1, -1]],
        "You added up the leads over the others without averaging them.": [[3, -1, -1, -1]],
        "You returned the baseline. Subtract it from the reward.": [[0] + [1 / 3] * 3],
        "Your sign is flipped: the advantage is reward - baseline.": [[-1] + [1 / 3] * 3],
    }
    got = call(leave_one_out_advantages, floats([1, 0, 0, 0]))
    expect(got, [[1, -1 / 3, -1 / 3, -1 / 3]], "the rewards 1 0 0 0", mistakes)


def test_the_others_share_the_prompt(leave_one_out_advantages):
    rewards = floats([0, 2, 4], [6, 12, 6])
    mistakes = {
        "You used the whole batch as the others. Stay in the row.": rewards - (30 - rewards) / 5,
        "You added up the whole batch. Use dim=1.": rewards - (30 - rewards) / 2,
        "You compared across prompts. A group is a row, so use dim=1.": rewards - rewards.flip(0),
        "You counted the prompts. n is the number of samples.": [[-6, 0, 6], [-6, 12, -6]],
    }
    got = call(leave_one_out_advantages, rewards)
    expect(got, [[-3, 0, 3], [-3, 6, -3]], "the groups 0 2 4 and 6 12 6", mistakes)


def test_equal_rewards_have_no_lead(leave_one_out_advantages):
    got = call(leave_one_out_advantages, torch.full((2, 8), 0.1))
    expect(got, torch.zeros(2, 8), "two groups of 8 rewards of 0.1")


def test_random_groups_left_out(leave_one_out_advantages):
    check_random_groups(leave_one_out_advantages, lambda r, others: r - statistics.mean(others))


def test_the_group_sets_the_scale(group_norm_advantages):
    centred = floats([0.75, -0.25, -0.25, -0.25])
    mistakes = {
        "You used the population deviation. GRPO divides by n - 1.": centred / math.sqrt(3 / 16),
        "You divided by the variance, not the deviation.": centred * 4,
        "You did not divide by the deviation.": centred,
        "You did not subtract the mean.": [[2, 0, 0, 0]],
    }
    got = call(group_norm_advantages, floats([1, 0, 0, 0]))
    expect(got, [[1.5, -0.5, -0.5, -0.5]], "the rewards 1 0 0 0", mistakes)


def test_each_prompt_has_its_own_deviation(group_norm_advantages):
    rewards, centred = floats([0, 1, 2], [10, 20, 30]), floats([-1, 0, 1], [-10, 0, 10])
    mistakes = {
        "You divided by the whole batch's deviation, not each group's.": centred / rewards.std(),
        "You normalised the whole batch, not each group.": (rewards - 10.5) / rewards.std(),
        "You took the deviation over the prompts. Use dim=1.": centred / rewards.std(dim=0),
    }
    got = call(group_norm_advantages, rewards)
    expect(got, [[-1, 0, 1], [-1, 0, 1]], "the groups 0 1 2 and 10 20 30", mistakes)


def test_equal_rewards_teach_nothing(group_norm_advantages):
    noise = "You divided rounding noise by a tiny deviation. centred_advantages gives exact zeros."
    check_equal_rewards(group_norm_advantages, noise)


def test_small_rewards_count_as_much(group_norm_advantages):
    want = [[1.5, -0.5, -0.5, -0.5]]
    expect(call(group_norm_advantages, floats([1, 0, 0, 0])), want, "rewards 1 0 0 0", atol=1e-3)
    got = call(group_norm_advantages, floats([1e-4, 0, 0, 0]))
    mistake = "You damped a small spread. Add only 1e-9, and add it outside the square root."
    expect(got, want, "the rewards 0.0001 0 0 0", {mistake: got}, atol=1e-3)


def test_random_normalised_groups(group_norm_advantages):
    def score(reward, others):
        group = [reward, *others]
        return (reward - statistics.mean(group)) / statistics.stdev(group)

    check_random_groups(group_norm_advantages, score)


def test_token_mean(loss_weights):
    mask = bools([0, 1, 0, 0, 0], [1, 1, 0, 1, 0])
    mistakes = {
        "You divided by all the tokens. Count only the actions.": mask / 10,
        "You did not divide by the number of actions.": mask,
        "You divided by the number of rows, not of actions.": mask / 2,
        "You gave weight to tokens that are not actions.": torch.full((2, 5), 1 / 4),
        "You made each row add up to 1, not the whole batch.": mask / floats([1], [3]),
    }
    got = call(loss_weights, mask, "token_mean")
    expect(got, mask / 4, "token_mean with mask 0 1 0 0 0 / 1 1 0 1 0", mistakes)


def test_sequence_mean(loss_weights):
    mask = bools([0, 1, 0, 0, 0], [1, 1, 0, 1, 0])
    mistakes = {
        "You weighed all actions alike. Here every row counts alike.": mask / 4,
        "You summed over the rows. Divide by their number too.": mask / floats([1], [3]),
        "You divided by the padded length, not by each row's own actions.": mask / 10,
        "You divided by the number of columns, not of rows.": mask / floats([5], [15]),
        "You summed over each row's actions instead of averaging them.": mask / 2,
    }
    got = call(loss_weights, mask, "sequence_mean")
    case = "sequence_mean with mask 0 1 0 0 0 / 1 1 0 1 0"
    expect(got, mask / floats([2], [6]), case, mistakes)


def test_micro_batches_add_up_to_the_mean(loss_weights):
    weights = call(loss_weights, bools([1, 0, 0], [1, 1, 1]), "token_mean")
    shaped = isinstance(weights, torch.Tensor) and weights.shape == (2, 3)
    require(shaped, "Return a tensor of the mask's shape, with a weight for each token.")
    losses = floats([4, 0, 0], [0, 0, 0])
    total = sum((weights[row] * losses[row]).sum() for row in range(2))
    mistake = "You averaged the means of the micro-batches, so a short row's tokens count for more."
    expect(total, 1, "the token_mean of the losses [4] and [0, 0, 0]", {mistake: 2})


def test_random_masks(loss_weights):
    rng = random.Random(0)
    for rows, tokens in [(1, 1), (3, 1), (1, 6), (4, 4), (3, 8), (5, 7)]:
        actions = [rng.sample(range(tokens), rng.randint(1, tokens)) for _ in range(rows)]
        mask = [[int(t in row) for t in range(tokens)] for row in actions]
        wants = {
            "token_mean": [[on / sum(map(sum, mask)) for on in row] for row in mask],
            "sequence_mean": [[on / (rows * sum(row)) for on in row] for row in mask],
        }
        for reduction, want in wants.items():
            got = call(loss_weights, bools(*mask), reduction)
            expect(got, want, f"{reduction} with mask {mask}", atol=1e-6)
            require_float32(got)


def entropy(*odds):
    return -sum(x / sum(odds) * math.log(x / sum(odds)) for x in odds)


def test_one_distribution(token_entropy):
    want, probs = entropy(1, 1, 2), floats([0.25, 0.25, 0.5])
    mistakes = {
        "Your sign is flipped: entropy is never negative.": [-want],
        "You measured in bits. Use the natural logarithm.": [1.5],
        "You averaged over the vocabulary instead of summing.": [want / 3],
        "You did not weigh each log p by p.": [5 * math.log(2)],
        "You used the logits as log p. Normalise them with log_softmax.": [-math.log(2) / 2],
        "You did not sum over the vocabulary.": -probs * probs.log(),
        "You reduced every axis. Return one entropy for each position.": want,
    }
    got = call(token_entropy, floats([0, 0, math.log(2)]), 1.0)
    expect(got, [want], "logits 0, 0, ln 2 at temperature 1", mistakes)


def test_the_temperature_sharpens(token_entropy):
    mistakes = {
        "You left out the temperature, so this is not the policy that samples.": [entropy(1, 2)],
        "You multiplied by the temperature. Divide by it.": [entropy(1, math.sqrt(2))],
        "You divided after the softmax. Divide the logits.": [2 * entropy(1, 2)],
        "You left the temperature out of log p.": [0.2 * math.log(3) + 0.8 * math.log(1.5)],
        "You left the temperature out of p.": [(math.log(5) + 2 * math.log(1.25)) / 3],
    }
    got = call(token_entropy, floats([0, math.log(2)]), 0.5)
    expect(got, [entropy(0.2, 0.8)], "logits 0, ln 2 at temperature 0.5", mistakes)


def test_the_entropy_has_a_gradient(token_entropy):
    logits, push = trainable(0, math.log(2)), 2 * 0.2 * 0.8 * math.log(4)
    got = gradient(call(token_entropy, logits[None], 0.5), logits)
    mistakes = {"You detached p. The gradient flows through both p and log p.": [0, 0]}
    expect(got, [push, -push], "the gradient at logits 0, ln 2 and temperature 0.5", mistakes)


def test_a_probability_that_rounds_to_zero(token_entropy):
    logits, case = trainable(200, 200, -200), "logits 200 200 -200"
    got = call(token_entropy, logits[None], 1.0)
    mistake = "You took log 0, or exp overflowed, and that gave NaN. Use log_softmax."
    expect(got, [math.log(2)], case, {mistake: [math.nan]})
    mistake = "You hid log 0 from the result, but not from its gradient. Use log_softmax."
    case = f"the gradient at {case}"
    expect(gradient(got, logits), [0, 0, 0], case, {mistake: [math.nan] * 3})


def test_any_leading_shape(token_entropy):
    rng = random.Random(0)
    for shape, size, temperature in [((), 4, 1.0), ((3,), 3, 2), ((2, 3), 5, 0.7), ((1, 2), 50, 1)]:
        rows = [[rng.uniform(-4, 4) for _ in range(size)] for _ in range(math.prod(shape))]
        want = [entropy(*(math.exp(logit / temperature) for logit in row)) for row in rows]
        got = call(token_entropy, floats(*rows).reshape(*shape, size), float(temperature))
        case = f"random logits of shape {(*shape, size)} at temperature {temperature}"
        expect(got, floats(*want).reshape(shape), case)
