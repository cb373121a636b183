"""Pretrain the bundled models, on text generated as it goes."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import Qwen3Config, Qwen3ForCausalLM

from agentrl_lab.base.muon import Muon, layer_matrices
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.logprobs import ActionLogits
from agentrl_lab.runs.writer import refuse_if_used
from agentrl_lab.tasks.werewolf import terse
from agentrl_lab.train.pretrain import agents, games
from agentrl_lab.train.pretrain.corpus import Document, documents, sample_text
from agentrl_lab.train.pretrain.tokenizer import train_tokenizer
from agentrl_lab.utils.progress import progress

CONTEXT_LENGTH = 2048
LEARNING_RATE = 3e-3


def pretrain(out: Path, steps: int, seed: int) -> None:
    """Train a tokenizer and a model from nothing, and save both to `out` in Hugging Face format."""
    refuse_if_used(out, advice="Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    rng = random.Random(seed)
    torch.manual_seed(seed)
    tokenizer = train_tokenizer(sample_text(rng), CONTEXT_LENGTH)
    chat = Chat(tokenizer)
    model = _new_model(tokenizer)
    # Skills are learned fastest from careful examples. The habit of guessing comes last.
    _fit(model, steps, lambda step: documents(rng, chat, 0.85 if step < 0.75 * steps else 0.33))
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)


def pretrain_on_games(out: Path, steps: int, seed: int) -> None:
    """Go on from `tiny`, on games of werewolf between amateurs."""
    refuse_if_used(out, advice="Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    rng, policy = random.Random(seed), load_policy("tiny")
    _fit(policy.model, steps, lambda step: games.documents(rng, policy.chat))
    policy.model.config.update({terse.MARK: True})
    policy.chat.tokenizer.chat_template = terse.CHAT_TEMPLATE
    policy.save(out)


def pretrain_on_agent_tasks(out: Path, steps: int, seed: int) -> None:
    """Go on from `tiny`'s layers, with a tokenizer for the agent lessons' words."""
    refuse_if_used(out, advice="Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    rng, tiny = random.Random(seed), load_policy("tiny")
    torch.manual_seed(seed)
    tokenizer = train_tokenizer(agents.sample_text(rng), CONTEXT_LENGTH)
    model, chat = _new_model(tokenizer), Chat(tokenizer)
    model.model.layers, model.model.norm = (
        tiny.model.model.layers.cpu(),
        tiny.model.model.norm.cpu(),
    )
    # A word that `tiny` knew keeps its embedding, and so the layers can already copy it.
    old_ids, old = tiny.chat.tokenizer.get_vocab(), tiny.model.get_input_embeddings().weight.data
    new = model.get_input_embeddings().weight.data.normal_(std=old.std().item())
    for word, number in tokenizer.get_vocab().items():
        if word in old_ids:
            new[number] = old[old_ids[word]]
    _fit(model, steps, lambda step: agents.documents(rng, chat))
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)


def _fit(model: Any, steps: int, documents_for: Callable[[int], list[Document]]) -> None:
    optimizer = Muon(model.parameters(), layer_matrices(model), matrix_decay=0.1)
    with progress("pretrain", steps) as bar:
        for step in range(steps):
            loss = _accumulate_gradients(model, documents_for(step))
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            warm_up, cool_down = (step + 1) / 50, (steps - step) / (0.5 * steps)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(warm_up, 1.0, cool_down)
            optimizer.step()
            optimizer.zero_grad()
            bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update()


def _new_model(tokenizer: Any) -> Any:
    shape: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": 128,
        "intermediate_size": 416,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "head_dim": 32,  # the smallest that vLLM's attention kernels take
        "max_position_embeddings": CONTEXT_LENGTH,
        "tie_word_embeddings": True,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        "agentrl_lab_tiny": True,  # lets recipes recognise this model's descendants
    }
    return Qwen3ForCausalLM(Qwen3Config(**shape))


def _accumulate_gradients(model: Any, batch: list[Document]) -> float:
    """Backpropagate the mean loss over the batch's learned tokens, and return it."""
    ids, learned = zip(*batch, strict=True)
    rows = Batch.of(ids, model.device, learned)
    scored = ActionLogits.of(model, rows.ids, rows.attention, rows.actions)
    loss = -scored.log_probs().sum() / rows.actions.sum()
    loss.backward()
    return loss.item()
