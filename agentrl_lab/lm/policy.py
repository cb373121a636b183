"""A loaded model: which of its weights learn, saving it, and the model as it was before."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.fast.allocator import return_freed_memory
from agentrl_lab.lm.lora import add_adapters, join_adapters, save_merged
from agentrl_lab.lm.origin import Origin
from agentrl_lab.lm.tool_text import template_with_tools
from agentrl_lab.utils.files import write_text

# A config.json may name a kernel on the hub, which transformers would download and run.
NO_CODE = {"trust_remote_code": False, "attn_implementation": None, "experts_implementation": None}


@dataclass(eq=False)
class Pretrained:
    """A Hugging Face model and the means to talk to it. `adapters` is peft's handle, under LoRA."""

    model: Any
    chat: Chat
    origin: Origin | None = None
    adapters: Any = None

    @property
    def context_length(self) -> int:
        """The most tokens that the model can read at once."""
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", 2**20)

    def parameters(self) -> list[torch.nn.Parameter]:
        """The weights that learn, for an optimiser. Call `add_lora` and `freeze` first."""
        return [weight for weight in self.model.parameters() if weight.requires_grad]

    def add_lora(self, rank: int, alpha: int | None = None) -> None:
        """From now on only adapters learn. They are scaled by alpha / rank, by default 2."""
        task = "CAUSAL_LM" if self.model.can_generate() else "SEQ_CLS"
        self.adapters = add_adapters(self.model, rank, alpha, task)

    def freeze(self, *parts: str) -> None:
        """Stop the weights from learning whose names hold any of these, such as `embed`."""
        weights = dict(self.model.named_parameters())
        for part in parts:
            if not (matching := [weight for name, weight in weights.items() if part in name]):
                some = ", ".join(list(weights)[:12])
                raise UserError(f"freeze: no weight has '{part}' in its name. Some are {some}.")
            for weight in matching:
                weight.requires_grad_(False)
        if not self.parameters():
            raise UserError(f"Freezing {', '.join(parts)} leaves no weight to learn.")

    def save(self, folder: str | Path) -> None:
        """Write a folder that plain `from_pretrained` loads. Adapters are also kept apart in it."""
        folder, origin, tokenizer = Path(folder), self.origin, self.chat.tokenizer
        return_freed_memory()
        dtype = "float32" if self.adapters else str(self.model.dtype).removeprefix("torch.")
        config = origin.config_files(self.model, dtype) if origin else {}
        vocabulary = origin.tokenizer_files(tokenizer) if origin else {}
        if self.adapters:
            self.adapters.save_pretrained(folder / "adapter", save_embedding_layers=False)
            if origin and origin.adapter and origin.adapter != (folder / "adapter").absolute():
                join_adapters(origin.adapter, folder / "adapter")
            save_merged(self.adapters, folder)
        else:
            self.model.save_pretrained(folder)
        if not vocabulary:
            tokenizer.save_pretrained(folder)
        for name, content in (config | vocabulary).items():
            (folder / name).write_bytes(content)

    def load(self, folder: Path) -> None:
        """Take the weights that `save` wrote. Only for a model with no adapters."""
        saved = type(self.model).from_pretrained(folder, weights_only=True, **NO_CODE)
        self.model.load_state_dict(saved.state_dict())


class Policy(Pretrained):
    """A causal language model: one that writes."""

    def save(self, folder: str | Path) -> None:
        super().save(folder)
        own = self.chat.tokenizer.chat_template
        if isinstance(own, str) and not self.chat.template.shows_tools:
            write_text(Path(folder, "tools.jinja"), template_with_tools(own))


class Reference:
    """The policy before training. Under LoRA it needs no copy: switch the adapters off."""

    def __init__(self, policy: Pretrained) -> None:
        self._adapters = policy.adapters
        self._model = policy.model if policy.adapters else copy.deepcopy(policy.model)

    @contextmanager
    def model(self) -> Iterator[Any]:
        with torch.no_grad(), self._adapters.disable_adapter() if self._adapters else nullcontext():
            yield self._model
