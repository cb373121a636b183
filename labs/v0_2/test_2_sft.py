"""Graded tests for the SFT exercises. Each takes your function as its argument."""

import math
import random

import torch

from agentrl_lab.course.expect import call, expect, gradient, require

X = -100  # IGNORE, written short so that rows of labels stay readable


def mask(*rows):
    """A bool tensor from rows written like "0011"."""
    return torch.tensor([[digit == "1" for digit in row] for row in rows])


def noise(seed, *shape):
    return 2 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def plain_log_prob(logits, token):
    return logits[token] - math.log(sum(math.exp(logit) for logit in logits))


def require_long(got, why):
    kind = getattr(got, "dtype", type(got).__name__)
    require(kind == torch.long, f"You returned {kind}. Return a tensor of torch.long: {why}.")


def test_temperature_sharpens_the_policy(token_log_probs):
    def logs(*numbers):
        return torch.tensor(numbers).log()

    want, root = logs(0.2, 0.8), math.sqrt(2)
    mistakes = {
        "You left out the temperature.": logs(1 / 3, 2 / 3),
        "You multiplied by the temperature. Divide by it.": logs(root - 1, 2 - root),
        "You divided by the temperature after the softmax, not before.": logs(1 / 9, 4 / 9),
        "You returned probabilities, not their logarithms.": [0.2, 0.8],
        "You returned the logits without normalising them.": logs(1.0, 4.0),
        "You normalised over the rows. The vocabulary is the last dimension.": logs(0.5, 0.5),
        "Your sign is flipped: a log-probability is never above 0.": -want,
        "You kept the dimension that you gathered along. Squeeze it out.": want[:, None],
        "You returned a row for each token. Pick out that token's entry alone.": want.repeat(2, 1),
    }
    got = call(token_log_probs, logs([1.0, 2.0], [1.0, 2.0]), torch.tensor([0, 1]), 0.5)
    expect(got, want, "logits 0 and ln 2 in both rows, tokens 0 1, temperature 0.5", mistakes)


def test_a_batch_of_sequences(token_log_probs):
    probs, tokens = torch.tensor([[[0.1, 0.9], [0.3, 0.7]]]), torch.tensor([[1, 0]])
    want = torch.tensor([[0.9, 0.3]]).log()
    mistakes = {
        "You normalised over dimension 1, which here is time. Use the last.": [
            [-0.57536, -0.28768]
        ],
        "You shifted the tokens, but they are already lined up.": [[math.log(0.1)]],
        "You lost the dimension of size 1. Give squeeze() the one to remove.": want[0],
    }
    got = call(token_log_probs, probs.log(), tokens, 1.0)
    expect(got, want, "one sequence whose two tokens have probabilities 0.9 and 0.3", mistakes)


def test_very_unlikely_tokens(token_log_probs):
    def at(*logits):
        return call(token_log_probs, torch.tensor([logits] * 2), torch.tensor([0, 1]), 0.5)

    expect(at(0.0, -1.0), [-0.12693, -2.12693], "logits 0 -1, tokens 0 1, temperature 0.5")
    rounded = (
        "You took the logarithm of a probability that had rounded to 0, and adding a small "
        "constant does not mend that. Stay in logarithms, as log_softmax does."
    )
    got = at(0.0, -100.0)
    expect(got, [0, -200], "logits 0 -100, tokens 0 1, temperature 0.5", {rounded: got})
    overflow = "Your exp() overflowed. log_softmax and logsumexp both avoid that."
    got = at(100.0, 0.0)
    expect(got, [0, -200], "logits 100 0, tokens 0 1, temperature 0.5", {overflow: got})


def test_the_logits_get_a_gradient(token_log_probs):
    logits = torch.tensor([[0.0, math.log(2)]], requires_grad=True)
    # The copy lets `call` report an edit in place, where torch would raise an error.
    got = call(token_log_probs, logits.clone(), torch.tensor([0]), 0.5)
    expect(got.flatten(), [math.log(0.2)], "logits 0 and ln 2, token 0, temperature 0.5")
    mistakes = {"You detached the normaliser, so the other tokens are never pushed down.": [[2, 0]]}
    case = "the gradient of logits 0 and ln 2, with token 0 at temperature 0.5"
    expect(gradient(got, logits), [[1.6, -1.6]], case, mistakes)


def test_random_logits_of_any_shape(token_log_probs):
    rng = random.Random(0)
    for seed, shape in enumerate([(1,), (5,), (3, 1), (4, 7), (2, 3, 4)]):
        logits, temperature = noise(seed, *shape, 7), rng.choice([0.3, 0.7, 1.6])
        rows = (logits / temperature).reshape(-1, 7).tolist()
        tokens = [rng.randrange(7) for _ in rows]
        want = torch.tensor(list(map(plain_log_prob, rows, tokens))).reshape(shape)
        got = call(token_log_probs, logits, torch.tensor(tokens).reshape(shape), temperature)
        expect(got, want, f"random logits of shape {(*shape, 7)} at temperature {temperature}")


def test_the_nucleus(top_p_filter):
    want = [[0.375, 0, 0.625, 0]]
    mistakes = {
        "You dropped the token that takes the total past top_p. It belongs inside.": [[0, 0, 1, 0]],
        "You did not rescale the nucleus to add up to 1.": [[0.3, 0, 0.5, 0]],
        "You left the tokens sorted. Put each back in its own place.": [[0.625, 0.375, 0, 0]],
        "You did not sort, so you kept the first tokens.": [
            [0.3 / 0.85, 0.05 / 0.85, 0.5 / 0.85, 0]
        ],
        "You kept every token. Did you sort with the likeliest first?": [[0.3, 0.05, 0.5, 0.15]],
        "You applied the sort's order again, which does not undo it.": [[0, 0.625, 0, 0.375]],
        "You rescaled with a softmax. Divide by the sum.": [[0.27, 0.2, 0.33, 0.2]],
    }
    got = call(top_p_filter, torch.tensor([[0.3, 0.05, 0.5, 0.15]]), 0.7)
    expect(got, want, "probabilities 0.3 0.05 0.5 0.15, top_p 0.7", mistakes, atol=1e-3)


def test_the_likeliest_token_always_stays(top_p_filter):
    empty = "You dropped every token. The likeliest stays even if it alone is past top_p."
    got = call(top_p_filter, torch.tensor([[0.1, 0.9]]), 0.2)
    expect(got, [[0, 1]], "probabilities 0.1 0.9, top_p 0.2", {empty: [[math.nan] * 2]})


def test_exactly_top_p_is_enough(top_p_filter):
    mistake = "You kept one token too many. A nucleus that holds exactly top_p is complete."
    got = call(top_p_filter, torch.tensor([[0.5, 0.25, 0.1875, 0.0625]]), 0.75)
    case = "probabilities 1/2 1/4 3/16 1/16, top_p 3/4"
    expect(got, [[2 / 3, 1 / 3, 0, 0]], case, {mistake: [[8 / 15, 4 / 15, 3 / 15, 0]]})


def test_each_row_has_its_own_nucleus(top_p_filter):
    mistake = "You rescaled the whole batch together. Each row must add up to 1."
    got = call(top_p_filter, torch.tensor([[0.8, 0.15, 0.05], [0.3, 0.2, 0.5]]), 0.7)
    case = "the rows 0.8 0.15 0.05 and 0.3 0.2 0.5, top_p 0.7"
    want = torch.tensor([[1, 0, 0], [0.375, 0, 0.625]])
    expect(got, want, case, {mistake: want / 2})


def test_of_tied_tokens_any_may_stay(top_p_filter):
    got = call(top_p_filter, torch.tensor([[0.21, 0.6, 0.19]]), 0.7)
    expect(got, [[21 / 81, 60 / 81, 0]], "probabilities 0.21 0.6 0.19, top_p 0.7")
    got = call(top_p_filter, torch.tensor([[0.2, 0.6, 0.2]]), 0.7)
    mistake = "You kept all the tokens tied at the edge. Keep only as many as top_p needs."
    case = "probabilities 0.2 0.6 0.2, top_p 0.7, with your result sorted"
    expect(got.sort().values, [[0, 0.25, 0.75]], case, {mistake: [[0.2, 0.2, 0.6]]})


def test_a_top_p_of_one_keeps_everything(top_p_filter):
    probs = noise(0, 8, 6).softmax(dim=1)
    case = "random rows and top_p 1 (rounding can leave a row's total just short of 1)"
    expect(call(top_p_filter, probs, 1.0), probs, case)


def test_random_rows(top_p_filter):
    def nucleus(row, top_p):
        kept = [0.0] * len(row)
        for prob in sorted(row, reverse=True):
            if sum(kept) < top_p:
                kept[row.index(prob)] = prob
        return [prob / sum(kept) for prob in kept]

    for seed, top_p in enumerate([0.05, 0.3, 0.6, 0.9, 0.99]):
        probs = (noise(seed, 4, 12) / 2).softmax(dim=1)
        want = torch.tensor([nucleus(row, top_p) for row in probs.tolist()])
        got = call(top_p_filter, probs, top_p)
        expect(got, want, f"four random rows, top_p {top_p}")
        require(got[want == 0].eq(0).all(), "Tokens outside the nucleus must get exactly 0.")


def real_positions(position_ids, attention):
    """The positions given to the real tokens, row after row. Those of padding are free."""
    got = call(position_ids, attention)
    require(isinstance(got, torch.Tensor), f"Return a torch tensor, not {type(got).__name__}.")
    shapes = f"expected shape {tuple(attention.shape)} but got {tuple(got.shape)}"
    require(got.shape == attention.shape, f"Every token needs a position: {shapes}.")
    return got[attention.bool()]


def test_left_padding_shifts_nothing(position_ids):
    mistakes = {
        "You counted the padding, so left padding shifts the positions.": [2, 3],
        "You counted from 1. The first real token has position 0.": [1, 2],
        "You counted down the rows. Count along each row.": [0, 0],
    }
    got = real_positions(position_ids, mask("0011"))
    expect(got, [0, 1], "the real tokens of attention 0 0 1 1", mistakes)


def test_padding_on_either_side(position_ids):
    got = real_positions(position_ids, mask("01111", "11100"))
    mistake = "You assumed that all the padding is on the left."
    case = "the real tokens of attention 0 1 1 1 1 and 1 1 1 0 0"
    mistakes = {mistake: [0, 1, 2, 3, 0, 0, 0], "Start again from 0 in each row.": range(7)}
    expect(got, [0, 1, 2, 3, 0, 1, 2], case, mistakes)


def test_a_model_can_look_up_every_position(position_ids):
    got = call(position_ids, mask("0011", "1100", "0001"))
    require_long(got, "models use positions as indices")
    mistake = "You gave padding the position -1, which crashes a model that looks positions up."
    outside = got[(got < 0) | (got > 3)].unique()
    expect(outside, [], "the positions outside 0 to 3 in rows of four tokens", {mistake: [-1]})


def test_random_padding(position_ids):
    rng = random.Random(0)
    for dtype in (torch.bool, torch.long):
        for rows, tokens in [(1, 1), (3, 5), (8, 9)]:
            lengths = [rng.randint(1, tokens) for _ in range(rows)]
            texts = [
                ("0" * rng.randint(0, tokens - n) + "1" * n).ljust(tokens, "0") for n in lengths
            ]
            attention = mask(*texts).to(dtype)
            want = [position for length in lengths for position in range(length)]
            case = f"the real tokens of the {dtype} rows {' '.join(texts)}"
            expect(real_positions(position_ids, attention), want, case)
            got = position_ids(attention)
            require_long(got, "models use positions as indices")
            require(0 <= got.min() <= got.max() < tokens, f"Keep positions from 0 to {tokens - 1}.")


def joined(join_turns, contexts, replies, end_of_turn=2):
    got = call(join_turns, contexts, replies, end_of_turn)
    is_pair = isinstance(got, tuple | list) and len(got) == 2
    require(
        is_pair and all(isinstance(part, list) for part in got),
        f"Return two lists, the ids and then the marks. You returned {got!r:.60}.",
    )
    return got


def test_one_turn(join_turns):
    ids, written = joined(join_turns, [[5, 6]], [[7, 8]])
    case = "context 5 6, reply 7 8, end token 2"
    mistakes = {
        "You left out the end token, so the model would never learn to stop.": [5, 6, 7, 8],
        "You ended the context too. Only a reply gets an end token.": [5, 6, 2, 7, 8, 2],
        "You returned the marks first. The ids come first.": [0, 0, 1, 1, 1],
    }
    expect(ids, [5, 6, 7, 8, 2], f"the ids of {case}", mistakes)
    mistakes = {
        "You did not mark the end token, so the model would never learn to stop.": [0, 0, 1, 1, 0],
        "You have no mark for the end token, so your lists differ in length.": [0, 0, 1, 1],
        "You marked the context too. The assistant only reads it.": [1, 1, 1, 1, 1],
        "Your marks are inverted: True means that the assistant wrote it.": [1, 1, 0, 0, 0],
    }
    expect(written, [0, 0, 1, 1, 1], f"the marks of {case}", mistakes)
    bools = all(isinstance(mark, bool) for mark in written)
    require(bools, "Mark with True and False. A tensor made of 1 and 0 would not work as a mask.")


def test_every_turn_counts(join_turns):
    ids, written = joined(join_turns, [[5], [6]], [[7], [8]])
    case = "contexts [5] [6], replies [7] [8], end token 2"
    mistakes = {
        "You put all the contexts first. Contexts and replies alternate.": [5, 6, 7, 2, 8, 2],
        "You ended only the last reply. Each gets an end token.": [5, 7, 6, 8, 2],
        "You kept only the first turn. Is your `return` inside the loop?": [5, 7, 2],
        "You kept only the last turn. Add to the lists instead of replacing them.": [6, 8, 2],
    }
    expect(ids, [5, 7, 2, 6, 8, 2], f"the ids of {case}", mistakes)
    mistakes = {"You marked only the last reply. The assistant wrote both.": [0, 0, 0, 0, 1, 1]}
    expect(written, [0, 1, 1, 0, 1, 1], f"the marks of {case}", mistakes)


def test_marks_go_by_place(join_turns):
    _, written = joined(join_turns, [[7, 2, 6]], [[7]])
    mistakes = {
        "You marked another speaker's end token. Mark by place, not by id.": [0, 1, 0, 1, 1],
        "You marked a context token that the reply repeats. Mark by place.": [1, 0, 0, 1, 1],
        "You marked every id that the assistant uses. Mark by place.": [1, 1, 0, 1, 1],
    }
    expect(written, [0, 0, 0, 1, 1], "the marks of context 7 2 6, reply 7, end token 2", mistakes)


def test_an_empty_reply(join_turns):
    case = "contexts [5] [6], replies [] [8], end token 2"
    ids, written = joined(join_turns, [[5], [6]], [[], [8]])
    mistakes = {
        "You gave an empty reply no end token. Stopping at once is a reply too.": [5, 6, 8, 2],
        "You skipped the turn whose reply is empty.": [6, 8, 2],
    }
    expect(ids, [5, 2, 6, 8, 2], f"the ids of {case}", mistakes)
    expect(written, [0, 1, 0, 1, 1], f"the marks of {case}")


def test_random_conversations(join_turns):
    rng = random.Random(0)
    for turns, end in [(1, 9), (2, 0), (3, 4), (6, 1)]:
        words = [token for token in range(10) if token != end]
        contexts = [rng.choices(range(10), k=rng.randint(1, 5)) for _ in range(turns)]
        replies = [rng.choices(words, k=rng.randint(0, 4)) for _ in range(turns)]
        want = []
        for turn in range(turns):
            want.extend((token, False) for token in contexts[turn])
            want.extend((token, True) for token in [*replies[turn], end])
        ids, written = joined(join_turns, contexts, replies, end)
        case = f"contexts {contexts}, replies {replies}, end token {end}"
        expect(ids, [token for token, _ in want], f"the ids of {case}")
        expect(written, [mark for _, mark in want], f"the marks of {case}")


def test_only_the_assistant_is_learned(sft_labels):
    mistakes = {
        "You learn the prompt too. Use `assistant`.": [[5, 6, 7, 8]],
        "You learn the prompt and ignore the reply.": [[5, 6, X, X]],
        "You filled with 0, which is a real token. Use IGNORE.": [[0, 0, 7, 8]],
        "You shifted the labels. The loss does that.": [[X, 7, 8, X]],
        "You dropped the first label. The loss does the shifting.": [[X, 7, 8]],
        "You dropped the other tokens. Keep their places, and put IGNORE there.": [7, 8],
    }
    got = call(sft_labels, torch.tensor([[5, 6, 7, 8]]), mask("1111"), mask("0011"))
    expect(got, [[X, X, 7, 8]], "ids 5 6 7 8, assistant 0 0 1 1, no padding", mistakes)
    require_long(got, "the loss uses labels as indices")


def test_padding_may_share_the_end_tokens_id(sft_labels):
    mistakes = {
        "You found the padding by its id, which the end token shares, so the model would never "
        "learn to stop. Use `attention`.": [[5, X, X]],
        "You learn the padding. `assistant` may be true there, so use `attention` too.": [
            [5, 2, 2]
        ],
    }
    got = call(sft_labels, torch.tensor([[5, 2, 2]]), mask("110"), mask("111"))
    expect(got, [[5, 2, X]], "ids 5 2 2, attention 1 1 0, assistant 1 1 1", mistakes)


def test_zero_is_an_ordinary_id(sft_labels):
    mistake = "You took id 0 to mean that there is no token. It is a token like any other."
    got = call(sft_labels, torch.tensor([[5, 0, 7]]), mask("111"), mask("011"))
    expect(got, [[X, 0, 7]], "ids 5 0 7, assistant 0 1 1, no padding", {mistake: [[X, X, 7]]})


def test_random_masks(sft_labels):
    rng = random.Random(0)
    for _ in range(4):
        ids = [rng.choices(range(6), k=7) for _ in range(4)]
        real = rng.sample(["1111111", "1111100", "0011111", "0111110"], k=4)
        wrote = ["".join(rng.choices("011", k=7)) for _ in range(4)]
        want = [
            [ids[row][t] if real[row][t] == wrote[row][t] == "1" else X for t in range(7)]
            for row in range(4)
        ]
        got = call(sft_labels, torch.tensor(ids), mask(*real), mask(*wrote))
        expect(got, want, "random ids and masks, with padding on both sides")


def three_positions():
    """Logits that give token 0 the probabilities 0.1, 0.2 and 0.4, and token 1 the rest."""
    return torch.tensor([[[1.0, 9.0], [2.0, 8.0], [4.0, 6.0]]]).log()


def surprise(*probs):
    return -sum(map(math.log, probs))


def test_each_position_predicts_the_next_label(sft_loss):
    total, unshifted = surprise(0.9, 0.2), surprise(0.1, 0.8, 0.4)
    mistakes = {
        "You did not shift: the logits at t predict the label at t + 1.": unshifted / 2,
        "You did not shift, and you divided by your own count, not `n_tokens`.": unshifted / 3,
        "You shifted the wrong way. Drop the last logits and first label.": surprise(0.2, 0.6) / 2,
        "You cut the same end off the logits and the labels.": surprise(0.8, 0.4) / 2,
        "You wrapped around: the last logits predict nothing.": surprise(0.9, 0.2, 0.4) / 2,
        "You did not divide by `n_tokens`.": total,
        "You divided twice. Sum the tokens' losses, then divide by `n_tokens`.": total / 4,
        "You divided by the number of labels, not by `n_tokens`.": total / 3,
        "Your sign is flipped: the loss is the negative log-probability.": -total / 2,
        "You used the logits as if they were log-probabilities.": surprise(9, 2) / 2,
        "You applied softmax before cross_entropy, which takes the logits themselves.": 0.70429,
    }
    got = call(sft_loss, three_positions(), torch.tensor([[0, 1, 0]]), 2)
    case = "labels 0 1 0, n_tokens 2, and logits that give token 0 probabilities 0.1 0.2 0.4"
    expect(got, total / 2, case, mistakes)


def test_ignored_labels_cost_nothing(sft_loss):
    mistake = "You replaced IGNORE with token 0, and then did not mask out its loss."
    got = call(sft_loss, three_positions(), torch.tensor([[X, X, 1]]), 1)
    case = "labels -100 -100 1, n_tokens 1, and logits that give token 0 probabilities 0.1 0.2 0.4"
    expect(got, surprise(0.8), case, {mistake: surprise(0.1, 0.8)})


def test_micro_batches_add_up_to_the_batch(sft_loss):
    logits = torch.tensor([[[0.0, math.log(math.exp(4) - 1)]] * 4, [[15.0, 0.0]] * 4])
    labels = torch.tensor([[X, 0, X, X], [X, 0, 0, 0]])
    got = [call(sft_loss, logits[rows], labels[rows], 4) for rows in ([0], [1], [0, 1])]
    mistakes = {
        "You took the micro-batch's own mean, so a token counts for more in a short one. "
        "Sum, and divide by `n_tokens`.": [4, 0, 1],
        "You averaged each row first, so a token counts for more in a short reply.": [4, 0, 2],
        "You divided by the number of positions, not by `n_tokens`.": [4 / 3, 0, 2 / 3],
    }
    case = "rows with token losses [4] and [0, 0, 0], each alone and then together, n_tokens 4"
    expect(got, [1, 0, 1], case, mistakes)


def test_a_micro_batch_with_nothing_to_learn(sft_loss):
    mistake = "You took the mean of no tokens. Their sum is simply 0."
    got = call(sft_loss, three_positions(), torch.tensor([[X, X, X]]), 5)
    expect(got, 0, "a micro-batch whose labels are all -100, n_tokens 5", {mistake: math.nan})


def test_random_batches_and_their_gradients(sft_loss):
    rng = random.Random(0)
    for seed, (rows, tokens, n_tokens) in enumerate([(1, 4, 3), (3, 5, 20), (4, 7, 31)]):
        logits = noise(seed, rows, tokens, 5).requires_grad_()
        labels = [rng.choices([X, X, 0, 1, 2, 3, 4], k=tokens) for _ in range(rows)]
        want, slopes = 0.0, torch.zeros(rows, tokens, 5)
        for row in range(rows):
            for t, label in enumerate(labels[row][1:]):
                if label != X:
                    scores = logits[row, t].tolist()
                    want -= plain_log_prob(scores, label) / n_tokens
                    for token in range(5):
                        prob = math.exp(plain_log_prob(scores, token))
                        slopes[row, t, token] = (prob - (token == label)) / n_tokens
        got = call(sft_loss, logits.clone(), torch.tensor(labels), n_tokens)
        case = f"random logits of shape {(rows, tokens, 5)}, n_tokens {n_tokens}"
        expect(got, want, case)
        expect(gradient(got, logits), slopes, f"the gradient of {case}")
