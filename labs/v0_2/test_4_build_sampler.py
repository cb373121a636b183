"""Graded tests for the sampler build. Each takes one of your stages as its argument."""

import torch

from agentrl_lab.course.expect import expect, require
from agentrl_lab.course.expect_updates import toy_model
from agentrl_lab.course.grading import Mistake
from agentrl_lab.minimal import sampler

PROMPTS = [[3, 0, 5, 7, 2], [9], [4, 11, 6]]  # 0 is also a real token


@torch.no_grad()
def alone(model, ids, first_position=0, late=0):
    """The logits that follow one unpadded text, with no cache."""
    positions = torch.arange(len(ids))[None] + first_position
    positions[0, -1] += late
    return model(input_ids=torch.tensor([ids]), position_ids=positions).logits[0, -1].tolist()


def expect_state(state, model, texts):
    logits, cache, attention = state
    width = max(map(len, texts))
    padded = [[0] * (width - len(ids)) + ids for ids in texts]
    mask = [[0] * (width - len(ids)) + [1] * len(ids) for ids in texts]
    mistakes = {
        "You padded on the right. Pad on the left.": [row[::-1] for row in mask],
        "You made the mask from the ids. The id 0 is also a real token.": [
            [token != 0 for token in row] for row in padded
        ],
    }
    expect(attention, mask, "the attention mask", mistakes)
    mistakes = {
        "Your positions count the padding. Pass `position_ids`.": [
            alone(model, ids, width - len(ids)) for ids in texts
        ],
        "The new token's position counts the padding. Pass `position_ids`.": [
            alone(model, ids, late=width - len(ids)) for ids in texts
        ],
        "The model saw only the new token. Pass the cache.": [
            alone(model, ids[-1:], len(ids) - 1) for ids in texts
        ],
    }
    expect(logits, [alone(model, ids) for ids in texts], "the next logits", mistakes, atol=1e-3)
    require(cache is not None and cache.get_seq_length() == width, "Return the model's cache.")
    if logits.requires_grad:
        raise Mistake("The logits carry a gradient, which wastes memory. Use torch.no_grad().")


def widths_read_by(model):
    widths = []
    model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: widths.append(inputs[0].shape[1])
    )
    return widths


def test_a_padded_batch(read_prompts):
    model = toy_model()
    expect_state(read_prompts(model, PROMPTS), model, PROMPTS)


def test_two_more_tokens(read_tokens):
    model, texts = toy_model(), PROMPTS
    state = sampler.read_prompts(model, texts)
    for tokens in [1, 8, 0], [12, 2, 2]:
        state = read_tokens(model, torch.tensor(tokens), *state[1:])
        texts = [[*ids, token] for ids, token in zip(texts, tokens, strict=True)]
        expect_state(state, model, texts)


def greedy(model, prompt, count):
    reply = []
    for _ in range(count):
        reply.append(int(torch.tensor(alone(model, prompt + reply)).argmax()))
    return reply


def test_the_tokens_of_uncached_decoding(generate):
    model = toy_model()
    endless = [greedy(model, prompt, 8) for prompt in PROMPTS]
    for end in range(16):
        replies = generate(model, PROMPTS, 8, end, 0)
        require(len(replies) == len(PROMPTS), "Return one reply for each prompt.")
        for got, prompt, whole in zip(replies, PROMPTS, endless, strict=True):
            want = whole[: whole.index(end) + 1] if end in whole else whole
            mistakes = {"You returned the prompt too.": prompt + want}
            if end in whole:
                mistakes["You went on after the end token."] = whole
                mistakes["You left out the end token. The reply keeps it."] = want[:-1]
            expect(got, want, f"the prompt {prompt} and the end token {end}", mistakes)
            require(isinstance(got, list), "Return each reply as a list of ints.")


def test_the_cache_is_used_and_work_stops(generate):
    model = toy_model()
    end = greedy(model, PROMPTS[0], 1)[0]
    widths = widths_read_by(model)
    generate(model, PROMPTS[:1], 8, end, 0)
    require(len(widths) == 1, "You ran the model again after every reply had ended.")
    widths.clear()
    generate(model, PROMPTS, 4, -1, 0)
    if max(widths[1:], default=1) > 1:
        raise Mistake("You read the whole text again for each token. Use the cache.")


def test_sampling_at_a_temperature(generate):
    model = toy_model()
    logits = torch.tensor(alone(model, [9]))
    tokens = torch.tensor(generate(model, [[9]] * 4000, 1, -1, 2.0)).flatten()
    mistakes = {
        "You ignored the temperature.": logits.softmax(0),
        "You multiplied by the temperature. Divide by it.": (logits * 2).softmax(0),
        "You took the likeliest token. Sample it.": logits == logits.max(),
    }
    shares = tokens.bincount(minlength=16) / 4000
    expect(shares, (logits / 2).softmax(0), "each token's share at temperature 2", mistakes, 0.03)


def test_sampling_from_the_nucleus(generate):
    model = toy_model()
    ranked, order = torch.tensor(alone(model, [9])).softmax(0).sort(descending=True)
    top_p = float(ranked[0] + ranked[1] / 2)
    tokens = {token for (token,) in generate(model, [[9]] * 500, 1, -1, 1.0, top_p)}
    expect(sorted(tokens), sorted(order[:2].tolist()), "the tokens of a nucleus of two")
