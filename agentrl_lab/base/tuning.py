"""Which of a model's weights learn (all, or LoRA adapters), and the model as it was before."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.base.merging import save_merged
from agentrl_lab.base.muon import Muon, layer_matrices
from agentrl_lab.base.settings import LoraSettings, ModelConfig
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import NO_CODE, Policy, Pretrained, load_policy


def load_starting_policy(config: ModelConfig) -> Policy:
    return load_policy(
        config.model,
        config.device,
        config.precision,
        stored=config.stored,
        template_args=config.template_args,
    )


class Tuning:
    """Prepares a model for training, in place."""

    def __init__(self, loaded: Pretrained, config: ModelConfig, *, keep_reference: bool) -> None:
        self.loaded, self.model = loaded, loaded.model
        task = "CAUSAL_LM" if self.model.can_generate() else "SEQ_CLS"
        self._peft = add_adapters(self.model, config.lora, task)
        freeze(self.model, config.optim.freeze)
        # With adapters no copy is needed: switch them off, and the starting model is back.
        self._copy = copy.deepcopy(self.model) if keep_reference and not self._peft else None

    @contextmanager
    def reference(self) -> Iterator[Any]:
        """The starting model, without gradients."""
        with torch.no_grad():
            if self._peft:
                with self._peft.disable_adapter():
                    yield self.model
            else:
                yield self._copy

    def save(self, folder: Path) -> None:
        """Write a whole model. Adapters are saved beside it and merged in, ending training."""
        if not self._peft:
            self.loaded.save(folder)
            return
        self._peft.save_pretrained(folder / "adapter", save_embedding_layers=False)
        save_merged(self._peft, self.model, folder)
        self.loaded.chat.tokenizer.save_pretrained(folder)

    def load(self, folder: Path) -> None:
        """Take the weights that `save` wrote. Only for a model with no adapters."""
        saved = type(self.model).from_pretrained(folder, weights_only=True, **NO_CODE)
        self.model.load_state_dict(saved.state_dict())


def freeze(model: Any, parts: str) -> None:
    """Stop the weights from learning whose names hold any of these comma-separated parts."""
    weights = dict(model.named_parameters())
    for part in filter(None, map(str.strip, parts.split(","))):
        if not (matching := [weight for name, weight in weights.items() if part in name]):
            examples = ", ".join(list(weights)[:12])
            raise UserError(
                f"optim.freeze: no weight has '{part}' in its name. Some are {examples}."
            )
        for weight in matching:
            weight.requires_grad_(False)
    if not any(weight.requires_grad for weight in weights.values()):
        raise UserError(f"optim.freeze={parts} leaves no weight to learn.")


def add_adapters(model: Any, lora: LoraSettings, task: str | None = None) -> Any:
    """Freeze the model and give its linear layers adapters. Returns peft's handle, or None."""
    if not lora.rank:
        return None
    from peft import LoraConfig, get_peft_model

    settings = LoraConfig(
        task_type=task,
        r=lora.rank,
        lora_alpha=lora.alpha or 2 * lora.rank,
        target_modules="all-linear",
        # GPT-2 stores its matrices transposed.
        fan_in_fan_out=any(type(layer).__name__ == "Conv1D" for layer in model.modules()),
    )
    return get_peft_model(model, settings).eval()


def new_optimizer(name: str, *parts: tuple[torch.nn.Module, float]) -> torch.optim.Optimizer:
    """An optimiser over the weights that learn, with a learning rate for each network."""
    groups = [
        {"params": [weight for weight in network.parameters() if weight.requires_grad], "lr": lr}
        for network, lr in parts
    ]
    if name == "muon":
        return Muon(groups, [matrix for network, _ in parts for matrix in layer_matrices(network)])
    return torch.optim.Adam(groups, fused=True)


def apply_gradients(optimizer: torch.optim.Optimizer, max_norm: float) -> float:
    """Clip each network's gradient, step and clear. Returns the first one's length."""
    norms = [torch.nn.utils.clip_grad_norm_(g["params"], max_norm) for g in optimizer.param_groups]
    optimizer.step()
    optimizer.zero_grad()
    return norms[0].item()
