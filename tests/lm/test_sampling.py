import copy
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from agentrl_lab.algos.supervised import sft_labels
from agentrl_lab.lm.batch import Batch, micro_batches
from agentrl_lab.lm.choices import ConstrainedChoices
from agentrl_lab.lm.fast.cache import KVCache
from agentrl_lab.lm.fast.chunks import Deferred
from agentrl_lab.lm.fast.families import FAMILIES, is_lean
from agentrl_lab.lm.fast.packing import plant, split_for
from agentrl_lab.lm.loading import choose_device
from agentrl_lab.lm.logprobs import (
    ActionLogits,
    plain_logits,
    position_ids,
    score_actions,
    token_log_probs,
)
from agentrl_lab.lm.lora import add_adapters
from agentrl_lab.lm.sampling import Request, Sampling, choose_tokens, sample
from agentrl_lab.lm.values import Critic

SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 12}
SHAPE |= {"initializer_range": 0.3, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
LLAMA = {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 16}
GRANITE = {"embedding_multiplier": 3.0, "residual_multiplier": 0.4, "logits_scaling": 2.0}
GRANITE |= {"attention_multiplier": 0.1}
DENSE = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "shared_intermediate_size": 32}
DENSE |= {"position_embedding_type": "rope", "mamba_n_heads": 2}
FULL = "full_attention"
LINEAR = {f"linear_{name}": 4 for name in ("key_head_dim", "value_head_dim")}
LINEAR |= {f"linear_num_{name}_heads": 2 for name in ("key", "value")}
ARCHITECTURES = {
    "gpt2": {},  # absolute positions
    "bloom": {},  # ALiBi, and no position ids at all
    "qwen3": LLAMA,
    "qwen2": LLAMA,  # biases
    "llama": LLAMA | {"num_key_value_heads": 2},
    "mistral": LLAMA | {"sliding_window": None},
    "granite": LLAMA | GRANITE,
    "granitemoehybrid": LLAMA | GRANITE | DENSE,
    "gemma2": LLAMA | {"sliding_window": 4, "final_logit_softcapping": 2.0},
    "gemma3_text": LLAMA
    | {
        "sliding_window": 8,
        "tie_word_embeddings": False,
        "layer_types": ["sliding_attention", FULL],
    },
    "lfm2": LLAMA | {"layer_types": ["conv", FULL]},
    "qwen3_5_text": LLAMA | LINEAR | {"layer_types": ["linear_attention", FULL]},
}
DEVICE = choose_device()
PROMPTS = [[3, 4, 5, 6, 7, 8], [9], [3, 4, 5, 6, 7, 8], [5, 0, 2]] * 3


@pytest.fixture(scope="module", params=ARCHITECTURES)
def model(request):
    torch.manual_seed(0)
    config = AutoConfig.for_model(request.param, **SHAPE, **ARCHITECTURES[request.param])
    model = AutoModelForCausalLM.from_config(config).to(DEVICE).eval()
    for name, weight in model.named_parameters():
        if "norm" in name:  # all ones at first, which would hide a mistake
            weight.data.uniform_(0.5, 1.5)
    assert is_lean(model) == (request.param in FAMILIES)
    return model


def plain_log_probs(model, prompt, reply, temperature):
    """No batch, padding or cache."""
    logits = model(torch.tensor([prompt + reply], device=DEVICE)).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)[range(len(reply)), reply].tolist()


def test_the_sampler_and_the_trainer_agree_with_the_plain_computation(model):
    torch.manual_seed(0)
    replies = sample(model, PROMPTS, Sampling(10, temperature=0.7), stop_ids={0, 1})
    assert len({len(reply.tokens) for reply in replies}) > 1
    pairs = list(zip(PROMPTS, replies, strict=True))
    actions = [[False] * len(p) + [True] * len(r.tokens) for p, r in pairs]
    batch = Batch.of([p + r.tokens for p, r in pairs], model.device, actions)
    scored, _ = score_actions(model, batch.ids, batch.attention, batch.actions, 0.7)
    for row, (prompt, reply) in enumerate(pairs):
        expected = pytest.approx(plain_log_probs(model, prompt, reply.tokens, 0.7), abs=3e-4)
        assert reply.log_probs == expected
        assert scored[row][batch.actions[row]].tolist() == expected
        assert reply.finished == (reply.tokens[-1] in (0, 1))
        assert not {0, 1} & set(reply.tokens[:-1])
    assert not scored[~batch.actions].any()


@pytest.mark.parametrize("some_join_late", [True, False])
@pytest.mark.parametrize("opening", [[], [2, 3, 4] * 20])
def test_a_cache_kept_between_turns_changes_nothing(model, opening, some_join_late):
    torch.manual_seed(0)
    chats, caches = [opening + prompt for prompt in PROMPTS], [KVCache() for _ in PROMPTS]
    for turn in range(4):
        rows = [row for row in range(len(chats)) if (row + turn) % 3 or not some_join_late]
        requests = [Request(chats[row], cache=caches[row]) for row in rows]
        for row, reply in zip(rows, sample(model, requests, Sampling(3), {0, 1}), strict=True):
            expected = plain_log_probs(model, chats[row], reply.tokens, 1)
            assert reply.log_probs == pytest.approx(expected, abs=3e-4)
            chats[row] += reply.tokens
            assert caches[row].n_tokens == len(chats[row]) - 1
            chats[row] += [7] * (row % 4)


@pytest.mark.parametrize("rank", [0, 2])
def test_the_ways_of_saving_memory_change_nothing(model, monkeypatch, rank):
    """As with a large model: a tensor for each layer, pieces, recomputation and deferred logits."""
    if not is_lean(model := copy.deepcopy(model)):
        pytest.skip("it is off the fast path")
    if rank:
        add_adapters(model, rank)
        for name, weight in model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=0.2)
    for name, value in {
        "cache.SMALL": 0,
        "cache.CPU_PIECE": 200,
        "cache.SPARE_TOKENS": 2,
        "chunks.MANY": 100,
        "lean.NARROW": 0,
        "lean.layers_to_recompute": lambda *_: 1,
    }.items():
        monkeypatch.setattr(f"agentrl_lab.lm.fast.{name}", value)
    torch.manual_seed(0)
    prompts = [[2, 3, 4] * 20 + prompt for prompt in PROMPTS]
    replies = sample(model, prompts, Sampling(12), stop_ids={0})
    pairs = list(zip(prompts, replies, strict=True))
    actions = [[False] * len(p) + [True] * len(r.tokens) for p, r in pairs]
    batch = Batch.of([p + r.tokens for p, r in pairs], model.device, actions)
    given = model, batch.ids, batch.attention, batch.actions
    scored = ActionLogits.of(*given)
    ours = scored.log_probs()[batch.actions]
    plain = token_log_probs(plain_logits(*given), batch.ids[batch.actions], 1.0)
    expected = pytest.approx(plain.tolist(), abs=3e-4)
    assert isinstance(scored.logits, Deferred) and ours.tolist() == expected
    assert [p for reply in replies for p in reply.log_probs] == expected
    learning = [weight for weight in model.parameters() if weight.requires_grad]
    first, second = (
        torch.cat([g.flatten() for g in torch.autograd.grad(each.sum(), learning)])
        for each in (plain, ours)
    )
    assert (first - second).norm() < 1e-3 * first.norm()


def test_a_long_shared_start_is_in_one_micro_batch_with_all_that_share_it():
    rows = [[7] * 900 + [n] * 30 for n in range(48)]
    assert [len(tree.paths) for tree in plant(rows, 1024)] == [48]


def test_a_menu_is_sampled_and_scored_as_one_distribution(model):
    replies = [(4, 5, 6, 0), (4, 5, 7, 8, 0), (4, 9, 0), (4, 9, 9, 2, 0)]
    choices, prompt = ConstrainedChoices(replies), [3, 4]
    batch = Batch.of(
        [[*prompt, *reply] for reply in replies],
        model.device,
        [[False] * 2 + [True] * len(reply) for reply in replies],
    )
    allowed = [choices.allowed(reply[:i]) for reply in replies for i in range(len(reply))]
    scored, _ = score_actions(model, batch.ids, batch.attention, batch.actions, 2.0, allowed)
    chances = dict(zip(replies, scored.sum(dim=1).exp().tolist(), strict=True))
    assert sum(chances.values()) == pytest.approx(1)
    torch.manual_seed(0)
    requests = [Request(prompt, choices)] * 600 + [Request(prompt, ConstrainedChoices([(5, 0)]))]
    *sampled, only = sample(model, requests, Sampling(5, 2.0), {0})
    assert (only.tokens, only.log_probs, only.finished) == ([5, 0], [0, 0], True)
    for reply, chance in chances.items():
        same = [math.exp(sum(each.log_probs)) for each in sampled if tuple(each.tokens) == reply]
        assert len(same) / 600 == pytest.approx(chance, abs=0.07)
        assert same == pytest.approx([chance] * len(same), abs=1e-4)


ROWS = st.lists(st.lists(st.integers(2, 3), min_size=1, max_size=6), min_size=1, max_size=6)


@settings(max_examples=12)
@given(ROWS, st.integers(1, 40))
def test_reading_shared_prefixes_once_gives_the_plain_gradient(model, endings, max_tokens):
    ids = [[5, 6, 7, *ending] for ending in endings]
    actions = [[False] * 3 + [True] + [token == 2 for token in ending[1:]] for ending in endings]
    batch, rows = Batch.of(ids, DEVICE, actions), torch.arange(len(ids), device=DEVICE)
    weights = rows[:, None] + 1.0
    logits = plain_logits(model, batch.ids, batch.attention, batch.actions)
    log_probs = token_log_probs(logits, batch.ids[batch.actions], 1.0)
    plain = (log_probs * weights.expand_as(batch.ids)[batch.actions]).sum()
    ours = sum(
        (score_actions(model, part.ids, part.attention, part.actions)[0] * weights[at[0]]).sum()
        for at, part in split_for(model, batch, max_tokens, rows)
    )
    assert ours.item() == pytest.approx(plain.item(), rel=1e-4)
    first, second = (
        torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*model.parameters()])])
        for loss in (plain, ours)
    )
    assert (first - second).norm() < 1e-3 * first.norm()


@given(ROWS)
def test_a_tree_holds_each_prefix_once(endings):
    rows = [[9] * 8 + ending for ending in endings]
    (tree,) = plant(rows)
    assert len(tree.ids) == len({tuple(row[: n + 1]) for row in rows for n in range(len(row))})
    assert [[tree.ids[at] for at in tree.paths[n]] for n in range(len(rows))] == rows


def test_a_reply_longer_than_the_caches_spare_room(model):
    (reply,) = sample(model, [[3, 4]], Sampling(150), stop_ids=set())
    expected = plain_log_probs(model, [3, 4], reply.tokens, 1)
    assert reply.log_probs == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("opening", [[], [2, 3] * 100])
@pytest.mark.parametrize("small", [2**27, 0])
def test_decoding_in_equal_shapes_as_a_gpu_does(model, monkeypatch, opening, small):
    if not is_lean(model):
        pytest.skip("it decodes through its own cache")
    monkeypatch.setattr("agentrl_lab.lm.fast.cache.keeps_shapes", lambda device: True)
    monkeypatch.setattr("agentrl_lab.lm.fast.cache.SMALL", small)
    prompts = [opening + prompt for prompt in PROMPTS[:6]]
    # Rows end at different times, and the last outgrows the spare room.
    ends = [lambda reply, n=n: len(reply) == n for n in (1, 3, 9, 9, 20, 70)]
    requests = [Request(prompt, stops=end) for prompt, end in zip(prompts, ends, strict=True)]
    for prompt, reply in zip(prompts, sample(model, requests, Sampling(70), ()), strict=True):
        expected = plain_log_probs(model, prompt, reply.tokens, 1)
        assert reply.log_probs == pytest.approx(expected, abs=1e-3)


def test_left_padding_changes_nothing(model):
    attention = torch.tensor([[False, False, True, True]], device=DEVICE)
    assert position_ids(attention)[0, 2:].tolist() == [0, 1]
    ids = torch.tensor([[0, 0, 5, 6]], device=DEVICE)
    padded, _ = score_actions(model, ids, attention, actions=ids == 6)
    assert padded[0, 3:].tolist() == pytest.approx(plain_log_probs(model, [5], [6], 1), abs=1e-5)


def test_greedy_equals_transformers_generate(model):
    prompt = torch.tensor([PROMPTS[0]], device=DEVICE)
    theirs = model.generate(prompt, max_new_tokens=8, do_sample=False)[0, 6:].tolist()
    assert sample(model, PROMPTS, Sampling(8, temperature=0), {0})[0].tokens == theirs


def test_temperature_is_part_of_the_log_probability():
    logits = torch.tensor([[0, math.log(2)]] * 2)
    probs = token_log_probs(logits, torch.tensor([0, 1]), temperature=0.5).exp()
    assert probs.tolist() == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [
        (1, 1, [0, 0.1, 0.6, 0.3, 0]),
        (0.5, 1, [0, 1 / 46, 36 / 46, 9 / 46, 0]),
        (1, 0.8, [0, 0, 2 / 3, 1 / 3, 0]),
        (1, 0.01, [0, 0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_in_proportion(temperature, top_p, shares):
    torch.manual_seed(0)
    logits = torch.tensor([0, 0.1, 0.6, 0.3, 0]).log().expand(20_000, -1)
    drawn = choose_tokens(logits, temperature, top_p).bincount(minlength=5) / 20_000
    assert drawn.tolist() == pytest.approx(shares, abs=0.01)
    assert (drawn == 0).tolist() == [share == 0 for share in shares]


def test_an_end_token_that_is_also_the_pad_token_is_learned():
    batch = Batch.of([[5, 0], [5, 6, 7]], "cpu", [[True, True], [False, True, True]])
    assert batch.ids[0].tolist() == [5, 0, 0]
    assert sft_labels(batch.ids, batch.attention, batch.actions)[0].tolist() == [5, 0, -100]


def test_a_value_depends_on_the_text_before_its_token_alone(model):
    critic = Critic(model.base_model, torch.nn.Linear(32, 1, device=DEVICE))
    ids = torch.tensor([[3, 4, 5, 6], [3, 4, 9, 6]], device=DEVICE)
    values = critic(ids, torch.ones_like(ids, dtype=torch.bool))
    assert torch.isclose(values[0], values[1]).tolist() == [True, True, True, False]


@given(st.lists(st.integers(1, 50), max_size=30), st.integers(1, 200))
def test_micro_batches_hold_every_row_once_within_the_limit(lengths, limit):
    parts = micro_batches(lengths, limit)
    assert sorted(row for part in parts for row in part) == list(range(len(lengths)))
    assert all(len(p) == 1 or len(p) * max(lengths[row] for row in p) <= limit for p in parts)


def test_chunks_of_logits_change_nothing(model, monkeypatch):
    batch = Batch.of(
        [[3, 4, 5, 6, 7], [3, 4, 8]], model.device, [[False, *[True] * 4], [False] * 2 + [True]]
    )

    def score():
        log_probs = score_actions(model, batch.ids, batch.attention, batch.actions)[0]
        return log_probs, torch.autograd.grad(log_probs.sum(), [*model.parameters()])

    whole = score()
    for size in ("FEW", "CPU_CHUNK", "GPU_CHUNK"):
        monkeypatch.setattr(f"agentrl_lab.lm.fast.chunks.{size}", 2 * SHAPE["vocab_size"])
    torch.testing.assert_close(score(), whole)
