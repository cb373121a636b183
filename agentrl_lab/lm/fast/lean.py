"""A decoder's forward pass, written out so that it does only the work that is needed.

The tokens of all sequences stand in one list, with no padding. The last layer skips nearly all its
work on tokens whose logits nobody wants. Gradients reach the model's own weights as usual.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from agentrl_lab.lm.fast.allocator import keep_freed_memory, keep_only_small_blocks
from agentrl_lab.lm.fast.families import FAMILIES
from agentrl_lab.lm.fast.products import Product, as_usual
from agentrl_lab.lm.fast.recomputation import layers_to_recompute, recomputed
from agentrl_lab.lm.precision import computing, dtype_of

Linear = Callable[[Tensor], Tensor]
# From a layer's number and its queries, keys and values, each (tokens, heads, size), to
# (tokens, width). The last layer gives the wanted only.
Attention = Callable[[int, Tensor, Tensor, Tensor], Tensor]
NARROW = 256  # a width up to which copying a matrix costs less than a few more operations
LARGE_VOCABULARY = 2**12


@dataclass(frozen=True)
class Layer:
    """A norm's weight is None where it has been multiplied into the matrices after it."""

    attention_norm: Tensor | None
    qkv: list[Linear]
    qk_norm: Tensor | None
    out: Linear
    mlp_norm: Tensor | None
    gate_up: list[Linear]
    down: Callable[[Tensor, Tensor], Tensor]


class Lean:
    """One model's forward pass. It may copy weights, so make a new one after each update."""

    def __init__(self, model: Any, product: Product = as_usual) -> None:
        keep_freed_memory()
        config, self.trunk = model.config, model.base_model
        self.model, self.family = model, FAMILIES[config.model_type]
        self.dtype, self.device, self._make = dtype_of(model), model.device, product
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        attention = self.trunk.layers[0].self_attn
        self.size, self.scale = attention.head_dim, attention.scaling
        self._narrow = config.hidden_size <= NARROW
        self._eps = torch.tensor(config.rms_norm_eps, device=self.device)
        self._embedding_factor = getattr(config, self.family.embedding_factor, 1)
        self._residual_factor = getattr(config, self.family.residual_factor, 1)
        self._logit_divisor = getattr(config, self.family.logit_divisor, 1)

        self.n_layers, self.width = len(self.trunk.layers), config.hidden_size

        head, self._table = model.get_output_embeddings(), self.trunk.embed_tokens
        # Where the head shares the table, a sparse gradient is added into the head's dense one.
        # That saves making a second table, of zeros but for a few rows.
        tied = head is not None and head.weight is self._table.weight
        self._sparse = tied and self.device.type == "cpu" and config.vocab_size >= LARGE_VOCABULARY

    @functools.cached_property
    def _layers(self) -> list[Layer]:
        return [self._layer(number) for number in range(self.n_layers)]

    @functools.cached_property
    def _head(self) -> Linear:
        head = self.model.get_output_embeddings()
        is_plain = type(head) is nn.Linear and head.bias is None and self.dtype == torch.float32
        if self._sparse and is_plain and head.weight.requires_grad and torch.is_grad_enabled():
            return lambda x: _TiedHead.apply(x, head.weight)
        return self._linear(head)

    def rotations(self, n_positions: int) -> Tensor:
        """(positions, 2, 1, size): the cosines and signed sines that RoPE turns each one by."""
        positions = torch.arange(n_positions, device=self.device)[None]
        like = self._table.weight.detach()  # only its type and device are read
        cos, sin = (part[0] for part in self.trunk.rotary_emb(like, positions))
        sin = torch.cat([-sin[:, : self.size // 2], sin[:, self.size // 2 :]], dim=-1)
        return torch.stack([cos, sin], dim=1)[:, :, None].to(self.dtype)

    def hidden(
        self, ids: Tensor, rotations: Tensor, attention: Attention, wanted: Tensor | None
    ) -> Tensor:
        """The last hidden states, (wanted, width), of these (tokens,) ids. None wants them all."""
        table, (cos, sin) = self._table, rotations.unbind(1)
        x = functional.embedding(ids, table.weight, table.padding_idx, sparse=self._sparse)
        x = x.float() if x.dtype == torch.float16 else x  # a sum of layers could overflow that
        x = x if self._embedding_factor == 1 else x * self._embedding_factor
        n_turned, heads = self.heads + self.kv_heads, [self.heads, self.kv_heads]

        def through(layer: Layer, number: int, x: Tensor) -> Tensor:
            h = self._norm(x, layer.attention_norm)
            qkv = _joined([each(h) for each in layer.qkv], dim=1).view(len(x), -1, self.size)
            qk, values = qkv.split_with_sizes([n_turned, self.kv_heads], dim=1)
            if layer.qk_norm is not None:
                qk = self._norm(qk, layer.qk_norm)
            qk = (qk * cos).addcmul_(qk.roll(self.size // 2, dims=-1), sin)
            queries, keys = qk.split_with_sizes(heads, dim=1)
            mixed = attention(number, queries, keys, values)
            if wanted is not None and number == self.n_layers - 1:
                x = x.index_select(0, wanted)  # from here on, no token is read by another
            x = x.add(layer.out(mixed), alpha=self._residual_factor)

            h = self._norm(x, layer.mlp_norm)
            parts = [each(h) for each in layer.gate_up]
            gate, up = parts if len(parts) == 2 else parts[0].chunk(2, dim=1)
            return x.add(layer.down(gate, up), alpha=self._residual_factor)

        def forgetful(number: int, x: Tensor) -> Tensor:
            return through(self._layer(number, is_recomputed=True), number, x)

        learns = torch.is_grad_enabled()
        n_recomputed = layers_to_recompute(self.model, len(ids)) if learns else 0
        if n_recomputed:
            keep_only_small_blocks()
        with computing(self.model):  # for modules that are called as they are
            for number in range(self.n_layers):
                if number < n_recomputed:
                    x = recomputed(forgetful, number, x)
                else:
                    x = through(self._layer(number) if learns else self._layers[number], number, x)
        return self._norm(x, self.trunk.norm.weight)

    def logits(self, hidden: Tensor) -> Tensor:
        """In the precision that the model computes in."""
        with computing(self.model):
            return self._head(hidden if self._logit_divisor == 1 else hidden / self._logit_divisor)

    def _norm(self, x: Tensor, weight: Tensor | None) -> Tensor:
        x = _Normalise.apply(x, self._eps) if x.requires_grad else _normalise(x, self._eps)[0]
        x = x if weight is None else x * weight
        return x if x.dtype == self.dtype else x.to(self.dtype)

    def _layer(self, number: int, *, is_recomputed: bool = False) -> Layer:
        layer = self.trunk.layers[number]
        attention, mlp = layer.self_attn, getattr(layer, self.family.mlp)
        qkv = [attention.q_proj, attention.k_proj, attention.v_proj]
        gate_up = [getattr(mlp, name) for name in self.family.gate_up]
        qk_norm = None
        if hasattr(attention, "q_norm"):
            queries, keys = attention.q_norm.weight, attention.k_norm.weight
            qk_norm = torch.cat([queries.expand(self.heads, -1), keys.expand(self.kv_heads, -1)])
        return Layer(
            *self._after_norm(layer.input_layernorm.weight, [qkv]),
            qk_norm,
            self._linear(attention.o_proj),
            *self._after_norm(layer.post_attention_layernorm.weight, [[m] for m in gate_up]),
            self._gated(mlp, is_recomputed),
        )

    def _gated(self, mlp: Any, is_recomputed: bool) -> Callable[[Tensor, Tensor], Tensor]:
        activation = (getattr(mlp, "act_fn", None) or mlp.activation).forward
        down = self._linear(module := getattr(mlp, self.family.down))

        def gated(gate: Tensor, up: Tensor) -> Tensor:
            return down(activation(gate) * up)

        if self._narrow or is_recomputed or down is module or not torch.is_grad_enabled():
            return gated
        # The backward pass computes the activation again, and stops before the matrix product.
        # That costs little, and saves a quarter of what a layer keeps.
        return functools.partial(recomputed, gated)

    def _after_norm(
        self, norm: Tensor, groups: Sequence[Sequence[Any]]
    ) -> tuple[Tensor | None, list[Linear]]:
        """A norm's weight and the layers that read it. A narrow group is joined into one matrix."""
        modules = [module for group in groups for module in group]
        if self._narrow and all(type(m) is nn.Linear and m.bias is None for m in modules):
            matrices = (_joined([module.weight for module in group], dim=0) for group in groups)
            return None, [self._product(matrix * norm, None) for matrix in matrices]
        return norm, [self._linear(module) for module in modules]

    def _linear(self, module: Any) -> Linear:
        if type(module) is nn.Linear:
            return self._product(module.weight, module.bias)
        if not _has_a_plain_adapter(module):
            return module  # any other kind is called as it is
        base = self._linear(module.base_layer)
        if module.disable_adapters:
            return base
        down, up = (
            each["default"].weight.to(self.dtype) for each in (module.lora_A, module.lora_B)
        )
        scale = module.scaling["default"]

        def adapted(x: Tensor) -> Tensor:
            y, low = base(x), x.to(self.dtype) @ down.T
            return (
                y.addmm(low, up.T, alpha=scale)
                if y.requires_grad
                else y.addmm_(low, up.T, alpha=scale)
            )

        return adapted

    def _product(self, weight: Tensor, bias: Tensor | None) -> Linear:
        return self._make(weight.to(self.dtype), None if bias is None else bias.to(self.dtype))


def _has_a_plain_adapter(module: Any) -> bool:
    """One LoRA adapter, as `add_lora` makes it."""
    return (
        list(getattr(module, "lora_A", ())) == ["default"]
        and not (module.merged or module.lora_variant or module.training)
        and module.lora_B["default"].bias is None
    )


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=dim)


def _normalise(x: Tensor, eps: Tensor) -> tuple[Tensor, Tensor]:
    """x / √(mean(x²) + eps) in float32, and the factor that gives it."""
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
    factor = eps.addcmul(length, length, value=1 / x.shape[-1]).rsqrt_()
    return x * factor, factor


class _TiedHead(torch.autograd.Function):
    """Adds to its matrix's gradient in place, where autograd would make one or two more tables."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.weight = weight
        return as_usual(weight, None)(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor, Tensor | None]:
        (x, weight), (gradient,), held = ctx.saved_tensors, incoming, ctx.weight.grad
        # That is false within `autograd.grad`, which must leave `.grad` alone.
        if held is None or held.is_sparse or not torch.autograd._is_checkpoint_valid():
            return gradient @ weight, gradient.T @ x
        held.addmm_(gradient.T, x)
        return gradient @ weight, None


class _Normalise(torch.autograd.Function):
    """Its backward pass goes over the tensor four times, where autograd's would take ten."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, eps: Tensor) -> Tensor:
        y, factor = _normalise(x, eps)
        ctx.save_for_backward(y, factor)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor, None]:
        (y, factor), (gradient,) = ctx.saved_tensors, incoming
        along = (gradient * y).sum(dim=-1, keepdim=True).div_(-y.shape[-1])
        return (y * along).add_(gradient).mul_(factor), None
