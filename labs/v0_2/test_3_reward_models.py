"""Graded tests for the reward-model exercises. Each takes your function as its argument."""

import math
import random

import torch

from agentrl_lab.course.expect import call, expect, gradient, require, trainable


def mask(*rows):
    """A bool tensor from rows written like "0011"."""
    return torch.tensor([[digit == "1" for digit in row] for row in rows])


def floats(*numbers):
    return torch.tensor(numbers, dtype=torch.float32)


def require_float(got):
    kind = type(got).__name__
    require(isinstance(got, float), f"You returned {kind}. Return a Python float, as .item() does.")


def test_one_loss_for_each_pair(bradley_terry_loss):
    wins = floats(2, -1).sigmoid()
    want = -wins.log()
    mistakes = {
        "You swapped the replies. The margin is chosen - rejected.": -(1 - wins).log(),
        "Your sign is flipped: the loss is the negative log-probability.": -want,
        "You returned the probability of the label, not its negative logarithm.": wins,
        "You left out the logarithm.": -wins,
        "You left out the sigmoid, so the loss has no floor.": [-2, 1],
        "You averaged. Return one loss for each pair.": want.mean(),
        "You summed. Return one loss for each pair.": want.sum(),
    }
    got = call(bradley_terry_loss, floats(3, 1), floats(1, 2))
    expect(got, want, "chosen 3 1, rejected 1 2", mistakes)


def test_scores_far_apart(bradley_terry_loss):
    expect(call(bradley_terry_loss, floats(0), floats(3)), [3.04859], "chosen 0, rejected 3")
    mistake = (
        "Your sigmoid rounded to 0 or your exp() overflowed, and adding a small constant does not "
        "mend that. Use a function that takes the logarithm in the same step, like logsigmoid."
    )
    got = call(bradley_terry_loss, floats(-400, 400, 500), floats(400, -400, 500))
    case = "chosen -400 400 500, rejected 400 -400 500"
    expect(got, [800, 0, math.log(2)], case, {mistake: got}, atol=1e-3)


def test_both_scores_get_a_gradient(bradley_terry_loss):
    chosen, rejected = trainable(math.log(3), -200, 200), trainable(0, 0, 0)
    # The copies let `call` report an edit in place, where torch would raise an error.
    losses = call(bradley_terry_loss, chosen.clone(), rejected.clone())
    margins = "at margins ln 3, -200 and 200"
    expect(losses, [math.log(4 / 3), 200, 0], f"the losses {margins}")
    for name, scores, sign in [("chosen", chosen, -1), ("rejected", rejected, 1)]:
        mistakes = {
            f"You detached `{name}`. The model learns from both replies.": [0, 0, 0],
            "Your gradient is NaN. torch.where differentiates both of its branches, even the one "
            "that overflowed.": [sign / 4, math.nan, math.nan],
        }
        case = f"the gradient of `{name}` {margins}"
        expect(gradient(losses, scores), [sign / 4, sign, 0], case, mistakes)


def test_a_tie_still_teaches(bradley_terry_loss):
    chosen = trainable(1, 2)
    losses = call(bradley_terry_loss, chosen.clone(), floats(1, 0))
    expect(losses, [math.log(2), 0.12693], "chosen 1 2, rejected 1 0")
    kink = "Your formula has a kink at a tie, from abs(), relu() or clamp(), so its gradient there"
    mistakes = {
        f"{kink} is lost. Use logsigmoid.": [0, -0.1192],
        f"{kink} is doubled. Use logsigmoid.": [-1, -0.1192],
    }
    case = "the gradient of chosen 1 2, with rejected 1 0"
    expect(gradient(losses, chosen), [-0.5, -0.1192], case, mistakes)


def test_random_scores(bradley_terry_loss):
    rng = random.Random(0)
    for count, spread in [(1, 1), (6, 3), (20, 15)]:
        pairs = [(rng.gauss(0, spread), rng.gauss(0, spread)) for _ in range(count)]
        want = [-math.log(math.exp(a) / (math.exp(a) + math.exp(b))) for a, b in pairs]
        got = call(bradley_terry_loss, *torch.tensor(pairs).T)
        expect(got, want, f"{count} random pairs")


def linear(weights, bias):
    head = torch.nn.Linear(len(weights), 1)
    head.load_state_dict({"weight": floats(*weights)[None], "bias": floats(bias)})
    return head


def places_read(sequence_scores, attention, ids=None):
    """Score hidden states of the form (id, position) with a head that returns the position."""
    positions = torch.arange(attention.shape[1]).expand(attention.shape)
    ids = torch.full_like(positions, 5) if ids is None else torch.tensor(ids)
    hidden = torch.stack([ids, positions], dim=-1).float()
    return call(sequence_scores, hidden, attention, linear([0, 1], 0))


def test_the_last_real_token_is_scored(sequence_scores):
    mistakes = {
        "You read the score in the last column, which may be padding.": [4, 4],
        "You read the score at the first padding, one place too far.": [4, 2],
        "You read the score at the first end token, but later turns may follow it.": [1, 1],
        "You read the score at the first token, which has seen none of the reply.": [0, 0],
        "You counted back from the end, and used that count as a position.": [1, 3],
        "You averaged over the tokens. Only the last has seen the whole reply.": [1.5, 0.5],
        "You kept the head's dimension of size 1. Squeeze it out.": [[3], [1]],
        "You read every row at every row's position. Index the rows too.": [[3, 1], [3, 1]],
    }
    got = places_read(sequence_scores, mask("11110", "11000"), [[5, 2, 7, 2, 2], [5, 2, 2, 2, 2]])
    case = "attention 1 1 1 1 0 and 1 1 0 0 0, where each token's score is its position"
    expect(got, [3, 1], case, mistakes)


def test_padding_on_the_left_or_both_sides(sequence_scores):
    mistakes = {
        "You took the length minus 1 as the position, which ignores padding on the left.": [2, 1],
        "You read the score at the first real token, not the last.": [2, 3],
    }
    got = places_read(sequence_scores, mask("0011100", "0001100"))
    case = "attention 0 0 1 1 1 0 0 and 0 0 0 1 1 0 0, where each token's score is its position"
    expect(got, [4, 4], case, mistakes)


def test_one_row(sequence_scores):
    mistakes = {
        "You lost the rows' dimension too. Give squeeze() the one to remove.": 11.5,
        "You left out the head's bias. Call head(...) itself.": [11],
    }
    got = call(sequence_scores, floats([[1, 2]]), mask("1"), linear([3, 4], 0.5))
    expect(got, [11.5], "one token with state 1 2, and a head of weights 3 4, bias 0.5", mistakes)


def test_the_model_and_the_head_both_learn(sequence_scores):
    hidden, head = floats([[1, 2], [5, 6], [8, 9]]).requires_grad_(), linear([3, 4], 0.5)
    scores = call(sequence_scores, hidden.clone(), mask("110"), head)
    case = "states 1 2, 5 6 and 8 9, attention 1 1 0, head weights 3 4"
    mistakes = {"You detached `hidden`, so only the head could learn.": [[[0, 0]] * 3]}
    want = [[[0, 0], [3, 4], [0, 0]]]
    expect(gradient(scores, hidden), want, f"the gradient of `hidden` with {case}", mistakes)
    mistakes = {"You detached the head, so it cannot learn.": [[0, 0]]}
    expect(gradient(scores, head.weight), [[5, 6]], f"the head's gradient with {case}", mistakes)


def test_random_states(sequence_scores):
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    for width in (1, 3, 8):
        rows = rng.sample(["111111", "100000", "000001", "001111", "111100", "011100"], k=6)
        hidden = torch.randn(6, 6, width, generator=generator)
        bias, *weights = (rng.gauss(0, 1) for _ in range(width + 1))
        want = [
            bias + sum(w * x for w, x in zip(weights, states[row.rindex("1")], strict=True))
            for states, row in zip(hidden.tolist(), rows, strict=True)
        ]
        got = call(sequence_scores, hidden, mask(*rows), linear(weights, bias))
        expect(got, want, f"random states of width {width}, attention {' '.join(rows)}")


def test_the_share_of_wins(win_rate):
    mistakes = {
        "You counted the wins of `second`.": 0.25,
        "You returned the number of wins, not their share.": 3,
        "You returned a percentage. Return a share from 0 to 1.": 75,
        "You returned a result for each pair instead of their mean.": [1, 1, 0, 1],
        "You compared the mean scores. Compare pair by pair.": 0,
    }
    got = call(win_rate, floats(2, -1, 0, 5), floats(1, -3, 9, 4))
    expect(got, 0.75, "first 2 -1 0 5, second 1 -3 9 4", mistakes)
    require_float(got)


def test_a_tie_is_half_a_win(win_rate):
    mistakes = {
        "You counted a tie as a loss.": 3 / 6,
        "You counted a tie as a win, so a model with one score for everything looks perfect.": 5
        / 6,
        "You left the ties out. Each counts as half a win.": 3 / 4,
    }
    got = call(win_rate, floats(2, 2, 2, 1, 1, 0), torch.ones(6))
    expect(got, 4 / 6, "three wins, two ties and a loss", mistakes)
    expect(call(win_rate, floats(3), floats(3)), 0.5, "one pair, tied")


def test_a_narrow_win_is_a_win(win_rate):
    mistake = "You treated close scores as a tie. Only equal ones are."
    got = call(win_rate, floats(1.000001), floats(1))
    expect(got, 1, "first 1.000001, second 1", {mistake: 0.5})
    require_float(got)


def test_random_contests(win_rate):
    rng = random.Random(0)
    for count in (2, 7, 50):
        pairs = [(rng.randint(-3, 3) / 2, rng.randint(-3, 3) / 2) for _ in range(count)]
        points = sum(1 if a > b else 0.5 if a == b else 0 for a, b in pairs)
        expect(call(win_rate, *torch.tensor(pairs).T), points / count, f"{count} random pairs")


def error_of(calibration_error, confidence, correct, bins):
    return call(calibration_error, floats(*confidence), mask(correct)[0], bins)


def test_two_bins_filled_and_two_empty(calibration_error):
    # The second bin holds two predictions, 0.15 too timid. The last holds three, 0.517 too bold.
    mistakes = {
        "You let the bins' gaps cancel. Take the absolute value in each bin.": 0.25,
        "You let the bins' gaps cancel, and so got a negative error.": -0.25,
        "You took each prediction's own gap. Average within a bin first.": 0.61,
        "You weighed the bins equally. Weigh each by its share of the predictions.": 1 / 3,
        "You averaged over all the bins. Weigh each by its share of the predictions.": 1 / 6,
        "You added the gaps without weighing each by its share of the predictions.": 2 / 3,
        "You weighed each bin by its count. Divide by n to get its share.": 1.85,
        "You used each bin's centre, not the mean confidence in it.": 0.375,
        "You rounded to the nearest bin edge. Round down.": 0.53,
        "You took the mean of an empty bin, which is NaN. Skip it.": math.nan,
    }
    got = error_of(calibration_error, [0.3, 0.4, 0.8, 0.85, 0.9], "10100", 4)
    expect(got, 0.37, "confidence 0.3 0.4 0.8 0.85 0.9, correct 1 0 1 0 0, 4 bins", mistakes)
    require_float(got)


def test_a_bin_includes_its_lower_edge(calibration_error):
    got = error_of(calibration_error, [0.4, 0.51, 0.6], "101", 2)
    expect(got, 0.71 / 3, "confidence 0.4 0.51 0.6, correct 1 0 1, 2 bins")
    mistakes = {
        "You put a confidence on an edge in the bin below. It belongs to the one above.": 0.5 / 3,
        "You put a confidence on an edge in neither bin.": 1 / 3,
        "You put a confidence on an edge in both bins.": 0.2 / 3,
    }
    got = error_of(calibration_error, [0.4, 0.5, 0.6], "101", 2)
    expect(got, 0.7 / 3, "confidence 0.4 0.5 0.6, correct 1 0 1, 2 bins", mistakes)


def test_certainty_has_a_bin(calibration_error):
    for confidence in ([0.6, 0.99], [0.01, 0.4]):
        got = error_of(calibration_error, confidence, "10", 2)
        expect(got, 0.295, f"confidence {confidence}, correct 1 0, 2 bins")
    for edge, home, confidence in [(1, "last", [0.6, 1]), (0, "first", [0, 0.4])]:
        mistakes = {
            f"You left out a confidence of exactly {edge}. It belongs to the {home} bin.": 0.2,
            f"You did not put a confidence of {edge} in the {home} bin with the others.": 0.7,
        }
        got = error_of(calibration_error, confidence, "10", 2)
        expect(got, 0.3, f"confidence {confidence}, correct 1 0, 2 bins", mistakes)


def test_random_predictions(calibration_error):
    rng = random.Random(0)
    for count, bins in [(1, 10), (12, 1), (30, 3), (40, 10), (200, 15)]:
        # These keep clear of the edges, where rounding could fairly send a value either way.
        homes = [rng.randrange(bins) for _ in range(count)]
        confidence = [(home + rng.uniform(0.01, 0.99)) / bins for home in homes]
        correct = "".join(rng.choices("01", k=count))
        want = 0.0
        for home in set(homes):
            members = [i for i in range(count) if homes[i] == home]
            stated = sum(confidence[i] for i in members) / len(members)
            right = sum(correct[i] == "1" for i in members) / len(members)
            want += len(members) / count * abs(stated - right)
        got = error_of(calibration_error, confidence, correct, bins)
        expect(got, want, f"{count} random predictions in {bins} bins")
