"""The fast path in mixed precision and under LoRA, against transformers' own float32 pass."""

import copy

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.fast.products import REPAID_AFTER
from agentrl_lab.lm.loading import choose_device
from agentrl_lab.lm.logprobs import plain_logits, score_actions, token_log_probs
from agentrl_lab.lm.lora import add_adapters
from agentrl_lab.lm.precision import set_precision
from agentrl_lab.lm.sampling import Request, Sampling
from agentrl_lab.rollout.engines.local import LocalEngine

SHAPE = {"hidden_size": 512, "intermediate_size": 512, "num_hidden_layers": 2, "vocab_size": 4096}
SHAPE |= {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64}
PROMPTS = [[3, 4, 5, 6, 7, 8], [9, 10]] * 3
TOLERANCES = {"float32": 1e-4, "bfloat16": 0.04, "float16": 0.01}


def new_model(architecture, rank):
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **SHAPE, tie_word_embeddings=True)
    model = AutoModelForCausalLM.from_config(config).to(choose_device()).eval()
    if rank:
        add_adapters(model, rank)
    return model


def gradient(model, log_probs):
    learning = [weight for weight in model.parameters() if weight.requires_grad]
    model.zero_grad()
    (log_probs * torch.linspace(-1, 2, len(log_probs), device=model.device)).sum().backward()
    return torch.cat([weight.grad.flatten() for weight in learning])


@pytest.mark.parametrize("length", [6, REPAID_AFTER])
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(("architecture", "rank"), [("llama", 0), ("qwen2", 0), ("qwen3", 4)])
def test_sampling_and_gradients_follow_the_changing_weights(architecture, rank, precision, length):
    model, tolerance = new_model(architecture, rank), TOLERANCES[precision]
    set_precision(model, precision)
    engine = LocalEngine(model, stop_ids=())
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    for _ in range(3):
        replies = engine.generate([Request(prompt) for prompt in PROMPTS], Sampling(length))
        rows = [prompt + reply.tokens for prompt, reply in zip(PROMPTS, replies, strict=True)]
        batch = Batch.of(rows, model.device, [[False] * len(p) + [True] * length for p in PROMPTS])
        plain = copy.deepcopy(model)
        set_precision(plain, "float32")
        logits = plain_logits(plain, batch.ids, batch.attention, batch.actions)
        expected = token_log_probs(logits, batch.ids[batch.actions], 1.0)
        scored = score_actions(model, batch.ids, batch.attention, batch.actions)[0][batch.actions]

        close = pytest.approx(expected.tolist(), abs=tolerance)
        assert [each for reply in replies for each in reply.log_probs] == close
        assert scored.tolist() == close
        right = gradient(plain, expected)
        assert (gradient(model, scored) - right).norm() < tolerance * right.norm()
        optimizer.step()
