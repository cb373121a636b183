"""Graded tests for GRPO's objective. Each takes your function as its argument."""

import math
import random
import statistics

import torch

from agentrl_lab.course.expect import call, expect, gradient, require

KEYS = ("idle_groups", "clipped_tokens", "token_kl")


def batch(rewards, *replies, padding=(0.0, 0.0, 0.0)):
    """The five tensors. A reply is a list with (new, old, reference) probabilities for each token.

    A token that the model did not write is None, and gets the log-probabilities in `padding`.
    """
    width = max(map(len, replies))
    rows = [reply + [None] * (width - len(reply)) for reply in replies]
    logs = [[[*map(math.log, token)] if token else padding for token in row] for row in rows]
    new, old, reference = (part.clone() for part in torch.tensor(logs).unbind(dim=2))
    mask = torch.tensor([[token is not None for token in row] for row in rows])
    return torch.tensor(rewards, dtype=torch.float32), new.requires_grad_(), old, reference, mask


def token(ratio=1.0, u=1.0):
    """A token with this π / π_old and this π_ref / π."""
    return 0.2, 0.2 / ratio, 0.2 * u


def k3(u):
    return u - math.log(u) - 1


def random_batches():
    """Yield the rewards, the replies, each reply's advantage, ε and β."""
    rng = random.Random(0)
    for prompts, samples in [(1, 2), (2, 2), (3, 2), (2, 5), (4, 3)]:
        rewards = [[rng.choice([0, 0.5, 1]) for _ in range(samples)] for _ in range(prompts)]
        advantages = [
            (reward - statistics.mean(group)) / (statistics.stdev(group) or 1)
            for group in rewards
            for reward in group
        ]
        replies = [
            [None] * rng.randint(0, 2)
            + [token(rng.uniform(0.5, 1.5), rng.uniform(0.3, 3)) for _ in range(rng.randint(1, 5))]
            for _ in advantages
        ]
        yield rewards, replies, advantages, rng.uniform(0.1, 0.3), rng.uniform(0.1, 1)


def test_the_first_update_is_reinforce(grpo_loss):
    inputs = batch([[1, 0, 0, 0]], *[[token()]] * 4)
    want = torch.tensor([[-1.5], [0.5], [0.5], [0.5]]) / 4
    mistakes = {
        "Your sign is flipped: the loss is minus the objective.": -want,
        "You did not divide by the group's deviation.": want / 2,
        "You used the rewards as the advantages.": [[-0.25], [0], [0], [0]],
        "You summed over the replies. Take their mean.": want * 4,
    }
    loss = call(grpo_loss, *inputs, 0.2, 0.0)
    expect(gradient(loss, inputs[1]), want, "the gradient with rewards 1 0 0 0", mistakes)
    require(loss.ndim == 0, "Return one number for the whole batch, as a scalar tensor.")


def test_each_row_gets_its_own_advantage(grpo_loss):
    inputs = batch([[0, 1, 2], [30, 20, 10]], *[[token()]] * 6)
    rewards = inputs[0].flatten()
    mistakes = {
        "You normalised the whole batch, not each group.": (10.5 - rewards) / rewards.std() / 6,
        "You mixed the groups' rows. They come group by group.": [
            value / 6 for value in (1, -1, 0, 0, -1, 1)
        ],
    }
    got = gradient(call(grpo_loss, *inputs, 0.2, 0.0), inputs[1]).flatten()
    want = [value / 6 for value in (1, 0, -1, -1, 0, 1)]
    expect(got, want, "the gradient with the groups 0 1 2 and 30 20 10", mistakes)


def test_each_reply_weighs_the_same(grpo_loss):
    inputs, size = batch([[1, 0]], [token()], [token()] * 3), math.sqrt(0.5)
    mistakes = {
        "You took the token mean. The paper averages within each reply first.": size / 2,
        "You summed each reply's tokens. Take their mean.": size,
        "You divided by the padded length, not by each reply's own.": size / 3,
    }
    case = "a right reply of 1 token and a wrong one of 3"
    expect(call(grpo_loss, *inputs, 0.2, 0.0), 0, case, mistakes)


def test_the_clip_acts_in_one_direction(grpo_loss):
    reply = [token(1.5), token(0.5)]
    inputs, size = batch([[1, 0]], reply, reply), math.sqrt(0.5) / 4
    mistakes = {
        "You did not clip.": [[-1.5, -0.5], [1.5, 0.5]],
        "You always clipped. Take the minimum of the two terms.": [[0, 0], [0, 0]],
        "You took the maximum of the two terms.": [[-1.5, 0], [0, 0.5]],
        "Your ratio is always 1. Divide by the old policy.": [[-1, -1], [1, 1]],
    }
    got = gradient(call(grpo_loss, *inputs, 0.2, 0.0), inputs[1])
    case = "the gradient at the ratios 1.5 and 0.5, in a right reply and in a wrong one"
    scaled = {mistake: size * torch.tensor(value) for mistake, value in mistakes.items()}
    expect(got, size * torch.tensor([[0, -0.5], [1.5, 0]]), case, scaled)


def test_an_idle_group_has_only_the_kl_term(grpo_loss):
    inputs = batch([[1, 1]], *[[token(1.1, u=2)]] * 2)
    mistakes = {
        "You subtracted the KL. It is a penalty, so add it to the loss.": -k3(2) / 2,
        "You left out β.": k3(2),
        "You used k1. The paper uses k3.": -math.log(2) / 2,
        "You swapped the policy and the reference in k3.": k3(0.5) / 2,
        "You measured the KL to the old policy, not to the reference.": k3(1 / 1.1) / 2,
        "You left out the KL term.": 0,
    }
    loss, case = call(grpo_loss, *inputs, 0.2, 0.5), "equal rewards, π_ref / π = 2 and β = 0.5"
    expect(loss, k3(2) / 2, case, mistakes)
    mistakes = {"No gradient flows through your KL term.": [[0], [0]]}
    expect(gradient(loss, inputs[1]), [[-0.25], [-0.25]], f"the gradient with {case}", mistakes)


def test_only_the_policy_gets_a_gradient(grpo_loss):
    rewards, new, old, reference, mask = batch([[1, 0]], *[[token(u=2)]] * 2)
    loss = grpo_loss(rewards, new, old.requires_grad_(), reference.requires_grad_(), mask, 0.2, 0.5)
    for name, constant in ("old_log_probs", old), ("reference_log_probs", reference):
        require(not gradient(loss, constant).any(), f"A gradient reaches {name}. Detach it.")


def test_padding_is_ignored(grpo_loss):
    replies, size = ([token()], [None, token()]), math.sqrt(0.5) / 2
    for padding in (-1.0, -2.0, -3.0), (0.0, -200.0, 200.0), (200.0, 0.0, 0.0):
        inputs = batch([[1, 0]], *replies, padding=padding)
        loss, case = call(grpo_loss, *inputs, 0.2, 0.5), f"padding that holds {padding}"
        mistake = "An exp overflowed on the padding, and 0 × inf is NaN. Mask before the exp."
        expect(loss, 0, case, {mistake: math.nan})
        got = gradient(loss, inputs[1])
        require(got.isfinite().all(), f"The gradient is not finite. {mistake}")
        expect(got, [[-size, 0], [0, size]], f"the gradient with {case}")


def test_random_losses(grpo_loss):
    for rewards, replies, advantages, clip, kl_coef in random_batches():
        means = []
        for reply, advantage in zip(replies, advantages, strict=True):
            losses = []
            for new, old, reference in filter(None, reply):
                limited = min(max(new / old, 1 - clip), 1 + clip)
                gain = min(new / old * advantage, limited * advantage)
                losses.append(kl_coef * k3(reference / new) - gain)
            means.append(statistics.mean(losses))
        got = call(grpo_loss, *batch(rewards, *replies, padding=(-1.0, -2.0, -3.0)), clip, kl_coef)
        expect(got, statistics.mean(means), f"random replies with the rewards {rewards}")


def figures(function, inputs, clip=0.2):
    got = call(function, *inputs, clip)
    require(isinstance(got, dict) and set(got) == set(KEYS), f"Return a dict with the keys {KEYS}.")
    plain = all(isinstance(value, float) for value in got.values())
    require(plain, "Return plain floats. A tensor's .item() gives one.")
    return got


def test_idle_groups(grpo_diagnostics):
    rewards = [[0, 0, 0], [1, 1, 1], [0.1, 0.1, 0.1], [0, 1, 2], [1, 0, 0]]
    got = figures(grpo_diagnostics, batch(rewards, *[[token()]] * 15))["idle_groups"]
    mistakes = {
        "You counted the groups. Return their share.": 3,
        "You gave the share of the groups that are not idle.": 2 / 5,
        "You counted replies with no advantage. Count whole groups.": 10 / 15,
        "One advantage of 0 does not make a group idle. All must be 0.": 4 / 5,
        "You counted only groups of zeros. Any equal rewards make a group idle.": 1 / 5,
    }
    expect(got, 3 / 5, f"idle_groups with the rewards {rewards}", mistakes)


def test_clipped_tokens(grpo_diagnostics):
    right, wrong = [token(1.5), token(1.3), token(0.5), token()], [token(0.7), token(1.5)]
    inputs = batch([[1, 0], [1, 1]], right, wrong, [token(1.5)], [token(0.5)])
    mistakes = {
        "You counted every ratio outside the range. The advantage's sign matters.": 7 / 8,
        "You counted the padding. Use only the written tokens.": 3 / 16,
        "You counted a token with an advantage of 0, which has no gradient to remove.": 4 / 8,
        "You counted only the ratios that rose, or you swapped the two signs.": 2 / 8,
        "You counted only the ratios that fell.": 1 / 8,
    }
    got = figures(grpo_diagnostics, inputs)["clipped_tokens"]
    case = "the ratios 1.5 1.3 0.5 1 (A > 0), 0.7 1.5 (A < 0) and 1.5 0.5 (A = 0)"
    expect(got, 3 / 8, f"clipped_tokens with {case}", mistakes)


def test_token_kl(grpo_diagnostics):
    inputs = batch([[1, 0]], [token(u=2)], [token()] * 3)
    mistakes = {
        "You counted the padding. Use only the written tokens.": k3(2) / 6,
        "You averaged over the replies. Take one mean over all the written tokens.": k3(2) / 2,
        "You swapped the policy and the reference in k3.": k3(0.5) / 4,
        "You used k1. Use k3.": -math.log(2) / 4,
        "You measured the KL to the old policy, not to the reference.": 0,
    }
    case = "token_kl with π_ref / π = 2 at one of four written tokens"
    expect(figures(grpo_diagnostics, inputs)["token_kl"], k3(2) / 4, case, mistakes)


def test_random_diagnostics(grpo_diagnostics):
    for rewards, replies, advantages, clip, _ in random_batches():
        clipped, kl = [], []
        for reply, advantage in zip(replies, advantages, strict=True):
            for new, old, reference in filter(None, reply):
                change = new / old - 1
                clipped.append(abs(change) > clip and change * advantage > 0)
                kl.append(k3(reference / new))
        idle = [len(set(group)) == 1 for group in rewards]
        inputs = batch(rewards, *replies, padding=(0.0, -200.0, 200.0))
        got = figures(grpo_diagnostics, inputs, clip)
        for key, values in zip(KEYS, (idle, clipped, kl), strict=True):
            expect(got[key], statistics.fmean(values), f"{key} with the rewards {rewards}")
