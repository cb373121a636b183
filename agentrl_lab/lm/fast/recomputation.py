"""Gradient checkpointing, of as few layers as memory needs.

A layer that keeps only its input must run again in the backward pass. So a long micro-batch costs
one more forward pass at most, and its memory hardly grows with its length.
"""

import functools
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from agentrl_lab.lm.memory import device_bytes
from agentrl_lab.lm.precision import dtype_of

recomputed = functools.partial(checkpoint, use_reentrant=False, preserve_rng_state=False)
WORKING = 4  # the layer that is being computed holds about this many times what it would keep


def layers_to_recompute(model: Any, n_tokens: int) -> int:
    config = model.config
    n_layers, each = (
        config.num_hidden_layers,
        kept_bytes(config, dtype_of(model).itemsize, n_tokens),
    )
    if n_layers * each < 2**27:
        return 0
    sizes = [(weight.numel(), weight.requires_grad) for weight in model.parameters()]
    n_learning = sum(n for n, learns in sizes if learns)
    room = activation_room(sum(n for n, _ in sizes), n_learning, model.device)
    return 0 if n_layers * each <= room else n_layers - max(0, room // each - WORKING)


def kept_bytes(config: Any, itemsize: int, n_tokens: int) -> int:
    """About what one layer keeps for its backward pass."""
    inner = getattr(config, "shared_intermediate_size", 0) or getattr(
        config, "intermediate_size", 0
    )
    return int(
        n_tokens * (itemsize * (2 * inner + 8 * config.hidden_size) + 8 * config.hidden_size)
    )


def activation_room(n_weights: int, n_learning: int, device: torch.device) -> int:
    """In main memory there is none where gradients and Adam's state already fill a laptop."""
    if device.type not in ("cpu", "mps"):
        # The products read a copy of each weight in 16 bits.
        return max(0, device_bytes(device) - 16 * n_learning - 2 * n_weights) // 5
    return 0 if 16 * n_learning > 2**32 else max(2**30, 6 * n_weights)
