"""The forward pass of Llama and Qwen, written out so that it does only what RL needs.

It calls the model's own layers, so adapters and gradients work as usual. What it saves is small
tensor operations, and nearly all of the last layer's work on tokens whose logits nobody wants.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from agentrl_lab.lm.fast.attention import Mask, attend
from agentrl_lab.lm.fast.tiles import Apply, as_usual
from agentrl_lab.lm.precision import computing, dtype_of


def is_lean(model: Any) -> bool:
    """Whether `lean_hidden` computes what this model's own `forward` does."""
    config = model.config
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    return (
        config.model_type in ("llama", "qwen2", "qwen3")
        and not getattr(config, "sliding_window", None)
        and rope in ("default", "llama3", "yarn")  # the others change with the sequence's length
    )


def has_large_vocabulary(model: Any) -> bool:
    """Whether a tensor with an entry for every word takes long to allocate."""
    return model.config.vocab_size >= 2**12


def lean_hidden(
    model: Any,
    ids: Tensor,
    positions: Tensor,
    sees: Tensor | None,
    wanted: Tensor,
    cache: Any = None,
    apply: Apply = as_usual,
) -> Tensor:
    """The last hidden states, (rows, wanted, width), from which `lm_head` makes logits.

    Args:
        ids: (rows, tokens), those that are not in the cache yet.
        positions: (rows, tokens).
        sees: (rows, tokens, cached + tokens) bool, true where a token may attend. Each must see
            something. None means that each sees itself and all before it, with nothing cached.
        wanted: (rows, wanted), columns of `ids`.
        apply: runs a linear layer on its input.
    """
    trunk, rows = model.base_model, torch.arange(len(ids), device=ids.device)[:, None]
    # Autocast would convert a layer's input anew for each matrix that reads it, and keep each copy.
    dtype = dtype_of(model)
    with computing(model):
        x = _embed(model, ids)
        cos, sin = (part[:, :, None].to(dtype) for part in trunk.rotary_emb(x, positions))
        half = sin.shape[-1] // 2
        sin = torch.cat([-sin[..., :half], sin[..., half:]], dim=-1)
        mask = None if sees is None else Mask(sees, dtype)
        for number, layer in enumerate(trunk.layers):
            attention, h = layer.self_attn, _norm(layer.input_layernorm, x).to(dtype)
            keys = _heads(attention, "k", apply(attention.k_proj, h), cos, sin)
            values = apply(attention.v_proj, h).unflatten(-1, (-1, attention.head_dim))
            values = values.transpose(1, 2)
            if cache is not None:
                keys, values = cache.update(keys, values, number)
            if layer is trunk.layers[-1] and ids.shape[1] > 1:
                # From here on no token is read by another, so only the wanted ones go on.
                x, h, cos, sin = (part[rows, wanted] for part in (x, h, cos, sin))
                earlier = torch.arange(ids.shape[1], device=ids.device) <= wanted[..., None]
                mask = Mask(earlier if sees is None else sees[rows, wanted], dtype)
            queries = _heads(attention, "q", apply(attention.q_proj, h), cos, sin)
            x = x + apply(attention.o_proj, attend(queries, keys, values, mask))
            mlp, h = layer.mlp, _norm(layer.post_attention_layernorm, x).to(dtype)
            gated = mlp.act_fn(apply(mlp.gate_proj, h)) * apply(mlp.up_proj, h)
            x = x + apply(mlp.down_proj, gated)
        return _norm(trunk.norm, x if ids.shape[1] > 1 else x[rows, wanted])


def to_logits(model: Any, hidden: Tensor, apply: Apply = as_usual) -> Tensor:
    """In the precision that the model computes in."""
    with computing(model):
        return apply(model.get_output_embeddings(), hidden)


def _embed(model: Any, ids: Tensor) -> Tensor:
    table, head = model.base_model.embed_tokens, model.get_output_embeddings()
    # Where the head shares the table, a sparse gradient is added into the head's dense one.
    # That saves making a second table, of zeros but for a few rows.
    sparse = table.weight is head.weight and ids.is_cpu and has_large_vocabulary(model)
    if sparse and torch.is_grad_enabled():
        # Autocast now converts the head first, so its gradient comes last and is added to in place.
        head(table.weight.new_empty(0, table.embedding_dim))
    return functional.embedding(ids, table.weight, table.padding_idx, sparse=sparse)


def _heads(attention: Any, part: str, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Queries or keys, (rows, heads, tokens, size), rotated by their positions."""
    x = x.unflatten(-1, (-1, attention.head_dim))
    if norm := getattr(attention, f"{part}_norm", None):
        x = _norm(norm, x)
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, dims=-1), sin).transpose(1, 2)


def _norm(norm: Any, x: Tensor) -> Tensor:
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
    scale = (length.square() / x.shape[-1] + norm.variance_epsilon).rsqrt()
    return (x * scale).to(x.dtype) * norm.weight
