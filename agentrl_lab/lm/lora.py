"""LoRA adapters: add them to a model, and save the model with them merged in.

The saved model is float32, since rounding to bfloat16 would lose much of what the adapters add. It
is merged on disk, one file at a time, so saving needs little memory and training can go on.
"""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save_file

from agentrl_lab.utils.files import write_json

SHARD_SIZE = "1GB"


def add_adapters(model: Any, rank: int, alpha: int | None = None, task: str | None = None) -> Any:
    """Freeze the model and give its linear layers adapters. Returns peft's handle."""
    from peft import LoraConfig, get_peft_model

    settings = LoraConfig(
        task_type=task,
        r=rank,
        lora_alpha=alpha or 2 * rank,
        target_modules="all-linear",
        # GPT-2 stores its matrices transposed.
        fan_in_fan_out=any(type(layer).__name__ == "Conv1D" for layer in model.modules()),
    )
    return get_peft_model(model, settings).eval()


@torch.no_grad()
def save_merged(peft: Any, folder: Path) -> None:
    layers = peft.get_base_model().named_modules()
    adapted = {f"{name}.weight": layer for name, layer in layers if getattr(layer, "lora_A", None)}
    # A copy of the modules that shares their weights.
    bare = copy.deepcopy(peft, {id(weight): weight for weight in peft.parameters()}).unload()
    for name, module in peft.get_base_model().named_modules():
        if trained := getattr(module, "modules_to_save", None):  # a reward model's head
            bare.set_submodule(name, trained["default"])
    bare.save_pretrained(folder, max_shard_size=SHARD_SIZE, save_original_format=False)
    total = 0
    for path in sorted(folder.glob("*.safetensors")):
        weights = load(path.read_bytes())  # not mapped, since the file is about to be replaced
        for name, weight in weights.items():
            weights[name] = weight.float() if weight.is_floating_point() else weight
            if layer := adapted.pop(name, None):
                weights[name] += layer.get_delta_weight("default").cpu()
            total += weights[name].nbytes
        save_file(weights, path, metadata={"format": "pt"})
    assert not adapted, f"weights were saved under other names: {list(adapted)}"
    bare.config.dtype = torch.float32
    bare.config.save_pretrained(folder)
    if (path := folder / "model.safetensors.index.json").exists():
        index = json.loads(path.read_text(encoding="utf-8"))
        index["metadata"]["total_size"] = total
        write_json(path, index)
