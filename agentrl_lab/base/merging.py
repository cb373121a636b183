"""Save a model with its LoRA adapters merged in, within the memory that training used.

The result is float32, since rounding to bfloat16 would lose much of what the adapters add. A large
model may not fit in float32, so it is converted on disk, one file at a time.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save_file

from agentrl_lab.utils.files import write_json

SHARD_SIZE = "1GB"


@torch.no_grad()
def save_merged(peft: Any, model: Any, folder: Path) -> None:
    """`peft` is the handle of the adapters on `model`, which is left without them."""
    if model.dtype == torch.float32:
        peft.merge_and_unload().save_pretrained(folder)
        return
    layers = model.named_modules()
    adapted = {f"{name}.weight": layer for name, layer in layers if getattr(layer, "lora_A", None)}
    peft.unload().save_pretrained(folder, max_shard_size=SHARD_SIZE, save_original_format=False)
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
    model.config.dtype = torch.float32
    model.config.save_pretrained(folder)
    if (path := folder / "model.safetensors.index.json").exists():
        index = json.loads(path.read_text(encoding="utf-8"))
        index["metadata"]["total_size"] = total
        write_json(path, index)
