"""Graded tests for the DPO exercises. Each takes your function as its argument."""

import math
import random

import torch

from agentrl_lab.course.expect import call, expect, gradient, trainable


def floats(*rows):
    return torch.tensor(rows, dtype=torch.float32)


def bools(*rows):
    return torch.tensor(rows, dtype=torch.bool)


def random_pairs():
    """Yield a generator of numbers, and the rewards of some chosen and rejected replies."""
    rng = random.Random(0)
    for pairs in (1, 2, 3, 5, 8, 8):
        yield rng, *([round(rng.uniform(-3, 3), 1) for _ in range(pairs)] for _ in range(2))


def test_one_reply(implicit_rewards):
    mistakes = {
        "Your sign is flipped: the reward is β (log π - log π_ref).": [-3],
        "You averaged over the tokens. A reply's log-probability is their sum.": [1],
        "You left out β.": [6],
        "You divided by β. Multiply by it.": [12],
        "You left out the reference.": [-3.5],
        "You multiplied only log π by β.": [9.5],
        "You returned a reward for each token. Add up each row.": [[0.5, 3, -0.5]],
        "You added up the whole batch. Return one reward for each row.": 3,
    }
    got = call(implicit_rewards, floats([-1, -2, -4]), floats([-2, -8, -3]), bools([1, 1, 1]), 0.5)
    expect(got, [3], "log π -1 -2 -4, log π_ref -2 -8 -3, β 0.5", mistakes)


def test_only_the_reply_counts(implicit_rewards):
    mistakes = {
        "You counted the prompt and the padding. Use `mask`.": [13],
        "You masked log π but not log π_ref.": [43],
        "You masked log π_ref but not log π.": [-28],
        "You kept the tokens where `mask` is false. It is true on the reply.": [11],
    }
    log_probs, reference = floats([-10, -1, -20]), floats([-11, -3, -30])
    got = call(implicit_rewards, log_probs, reference, bools([0, 1, 0]), 1.0)
    expect(got, [2], "log π -10 -1 -20, log π_ref -11 -3 -30, mask 0 1 0, β 1", mistakes)


def test_every_token_of_the_reply_gets_a_gradient(implicit_rewards):
    log_probs = trainable(-1, -2, -3)
    got = call(implicit_rewards, log_probs[None], floats([-2, -2, -2]), bools([0, 1, 1]), 0.25)
    expect(gradient(got, log_probs), [0, 0.25, 0.25], "the gradient with mask 0 1 1, β 0.25")


def test_random_replies(implicit_rewards):
    rng = random.Random(0)
    for rows, tokens, beta in [(1, 1, 0.1), (3, 1, 2.0), (4, 4, 0.3), (3, 8, 0.1), (2, 90, 0.5)]:
        replies = [rng.sample(range(tokens), rng.randint(1, tokens)) for _ in range(rows)]
        mask = [[t in reply for t in range(tokens)] for reply in replies]
        new, old = (
            [[rng.uniform(-9, 0) if on else rng.uniform(-500, 500) for on in row] for row in mask]
            for _ in range(2)
        )
        want = [beta * sum(new[i][t] - old[i][t] for t in replies[i]) for i in range(rows)]
        got = call(implicit_rewards, floats(*new), floats(*old), bools(*mask), beta)
        expect(got, want, f"{rows} random rows of {tokens} tokens, β {beta}", atol=1e-3)


def surprise(margin):
    """-log σ(margin)."""
    return math.log(1 + math.exp(-margin))


def test_without_smoothing(dpo_loss):
    want = floats(surprise(1), surprise(-2))
    mistakes = {
        "Your sign is flipped: the loss is the negative log-probability.": -want,
        "You swapped the replies, or ε and 1 - ε.": [surprise(-1), surprise(2)],
        "You left out the logarithm.": -(-want).exp(),
        "You averaged. Return one loss for each pair.": want.mean(),
    }
    got = call(dpo_loss, floats(2, 0), floats(1, 2), 0.0)
    expect(got, want, "chosen 2 0, rejected 1 2, ε 0", mistakes)


def test_with_smoothing(dpo_loss):
    right, wrong = surprise(2), surprise(-2)
    mistakes = {
        "You ignored `label_smoothing`.": [right],
        "You left out the term for a wrong label.": [0.9 * right],
        "You did not weigh the first term by 1 - ε.": [right + 0.1 * wrong],
        "You subtracted the loss for a wrong label. Add it.": [0.9 * right - 0.1 * wrong],
        "You gave the wrong label ε / 2. Here it gets all of ε.": [0.95 * right + 0.05 * wrong],
    }
    got = call(dpo_loss, floats(3), floats(1), 0.1)
    expect(got, [0.9 * right + 0.1 * wrong], "chosen 3, rejected 1, ε 0.1", mistakes)


def test_rewards_far_apart(dpo_loss):
    mistake = "You lost a probability that rounds to 0. Use logsigmoid, not log of sigmoid."
    for smoothing in (0.0, 0.1):
        for gap in (2, 300):  # once the small gap passes, only the size can be to blame
            right, wrong, chosen = surprise(gap), surprise(-gap), trainable(gap, 0)
            want = [right + smoothing * (wrong - right), wrong + smoothing * (right - wrong)]
            got = call(dpo_loss, chosen, floats(0, gap), smoothing)
            case = f"chosen {gap} 0, rejected 0 {gap}, ε {smoothing}"
            expect(got, want, case, {mistake: got} if gap > 2 else {}, atol=1e-3)
        want = [smoothing, smoothing - 1]
        expect(gradient(got, chosen), want, f"the gradient of `chosen` with {case}")


def test_both_replies_get_a_gradient(dpo_loss):
    chosen, rejected = trainable(math.log(3), 0), trainable(0, 0)
    losses = call(dpo_loss, chosen, rejected, 0.1)
    case = "chosen ln 3 and 0, rejected 0 and 0, ε 0.1"
    mistakes = {"You gave equal rewards no gradient, and DPO starts from them.": [-0.15, 0]}
    expect(
        gradient(losses, chosen), [-0.15, -0.4], f"the gradient of `chosen` with {case}", mistakes
    )
    mistakes = {"You detached the rejected reward. DPO also pushes that reply down.": [0, 0]}
    case = f"the gradient of `rejected` with {case}"
    expect(gradient(losses, rejected), [0.15, 0.4], case, mistakes)


def test_random_preferences(dpo_loss):
    for rng, chosen, rejected in random_pairs():
        smoothing = round(rng.uniform(0, 0.5), 2)
        chances = [1 / (1 + math.exp(b - a)) for a, b in zip(chosen, rejected, strict=True)]
        want = [-math.log(p ** (1 - smoothing) * (1 - p) ** smoothing) for p in chances]
        got = call(dpo_loss, floats(*chosen), floats(*rejected), smoothing)
        expect(got, want, f"chosen {chosen}, rejected {rejected}, ε {smoothing}")


def test_the_gap_has_a_target(ipo_loss):
    mistakes = {
        "You used the gap between the rewards as h. They include β, so divide by it.": [1, 9],
        "You multiplied the gap by β. The rewards include it already.": [3.0625, 5.0625],
        "You swapped the replies, or added the target instead of subtracting it.": [36, 4],
        "Your target is β / 2. In Python, 1 / 2 * beta is not 1 / (2 * beta).": [15.0156, 17.0156],
        "Your target is 1 / β, not 1 / (2β).": [0, 64],
        "You did not square the error.": [2, -6],
        "You halved the squared error.": [2, 18],
        "You averaged. Return one loss for each pair.": 20,
    }
    got = call(ipo_loss, floats(3, 1), floats(2, 2), 0.25)
    expect(got, [4, 36], "chosen 3 1, rejected 2 2, β 0.25", mistakes)


def test_too_wide_a_gap_is_pulled_back(ipo_loss):
    chosen, rejected = trainable(1, 1.5, 2), trainable(1, 1, 1)
    losses = call(ipo_loss, chosen, rejected, 0.5)
    case = "chosen 1 1.5 2, rejected 1 1 1, β 0.5"
    mistakes = {"You let the gap pass its target for free. IPO pulls it back.": [1, 0, 0]}
    expect(losses, [1, 0, 1], case, mistakes)
    expect(gradient(losses, chosen), [-4, 0, 4], f"the gradient of `chosen` with {case}")
    mistakes = {"You detached the rejected reward. IPO moves both replies.": [0, 0, 0]}
    case = f"the gradient of `rejected` with {case}"
    expect(gradient(losses, rejected), [4, 0, -4], case, mistakes)


def test_random_gaps(ipo_loss):
    for rng, chosen, rejected in random_pairs():
        beta = round(rng.uniform(0.3, 2), 2)
        want = [(a - b - 0.5) ** 2 / beta**2 for a, b in zip(chosen, rejected, strict=True)]
        got = call(ipo_loss, floats(*chosen), floats(*rejected), beta)
        expect(got, want, f"chosen {chosen}, rejected {rejected}, β {beta}", atol=1e-3)
