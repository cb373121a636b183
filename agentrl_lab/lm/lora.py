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
CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
BASE = "base_model_name_or_path"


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


def merge_adapter(model: Any, folder: Path, n_tokens: int) -> Any:
    """The model with a saved adapter merged in. Its training may have added tokens."""
    from peft import PeftModel

    if n_tokens > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(n_tokens, mean_resizing=False)
    merged = PeftModel.from_pretrained(model, folder).merge_and_unload()
    vars(merged).pop("peft_config", None)
    return merged.requires_grad_()


def join_adapters(earlier: Path, later: Path) -> None:
    """Make `later` stand for both, on the model that `earlier` was trained from.

    B₁A₁ + B₂A₂ = [B₁ B₂] [A₁; A₂], so the ranks add up and nothing is approximated.
    """
    if not (earlier / WEIGHTS).is_file():
        return
    configs = [json.loads((each / CONFIG).read_bytes()) for each in (earlier, later)]
    parts = [load((each / WEIGHTS).read_bytes()) for each in (earlier, later)]
    has_variants = any(configs[0].get(key) for key in ("rank_pattern", "alpha_pattern"))
    if has_variants or not all(".lora_" in name and name in parts[1] for name in parts[0]):
        return  # it holds more than matrices for our layers, so `later` keeps its own base
    first, second = (
        c["lora_alpha"] / c["r"] ** (0.5 if c.get("use_rslora") else 1) for c in configs
    )
    joined, rank = dict(parts[1]), configs[0]["r"]
    for name, weight in parts[1].items():
        if ".lora_A." in name:
            before = parts[0].get(name, weight.new_zeros(rank, weight.shape[1]))
            joined[name] = torch.cat([before.float(), weight])
        elif ".lora_B." in name:
            before = parts[0].get(name, weight.new_zeros(len(weight), rank))
            joined[name] = torch.cat([first * before.float(), second * weight], dim=1)
    save_file(joined, later / WEIGHTS, metadata={"format": "pt"})
    rank += configs[1]["r"]
    write_json(later / CONFIG, configs[1] | {BASE: configs[0][BASE], "r": rank, "lora_alpha": rank})
    (later / "README.md").unlink(missing_ok=True)  # peft's card names the other base


@torch.no_grad()
def save_merged(peft: Any, folder: Path) -> None:
    from transformers.core_model_loading import revert_weight_conversion

    layers = peft.get_base_model().named_modules()
    # A mixture of experts has several matrices in one module, whose adapters wrap each other.
    adapted = {
        f"{name.replace('.base_layer', '')}.{getattr(layer, 'parameter_name', 'weight')}": layer
        for name, layer in layers
        if getattr(layer, "lora_A", None)
    }
    # A copy of the modules that shares their weights.
    bare = copy.deepcopy(peft, {id(weight): weight for weight in peft.parameters()}).unload()
    for name, module in peft.get_base_model().named_modules():
        if trained := getattr(module, "modules_to_save", None):  # a reward model's head
            bare.set_submodule(name, trained["default"])
    bare.save_pretrained(folder, max_shard_size=SHARD_SIZE, save_original_format=False)
    total, places = 0, dict[str, str]()
    for path in sorted(folder.glob("*.safetensors")):
        weights = load(path.read_bytes())  # not mapped, since the file is about to be replaced
        for name, weight in weights.items():
            weights[name] = weight.float() if weight.is_floating_point() else weight
            if layer := adapted.pop(name, None):
                weights[name] += layer.get_delta_weight("default").cpu()
            total += weights[name].nbytes
        # The names and shapes of the published weights, which transformers may change on loading.
        weights = revert_weight_conversion(bare, weights)
        places |= dict.fromkeys(weights, path.name)
        save_file({name: w.contiguous() for name, w in weights.items()}, path, {"format": "pt"})
    assert not adapted, f"weights were saved under other names: {list(adapted)}"
    bare.config.dtype = torch.float32
    bare.config.save_pretrained(folder)
    if (path := folder / "model.safetensors.index.json").exists():
        index = json.loads(path.read_text(encoding="utf-8"))
        index["metadata"]["total_size"] = total
        write_json(path, index | {"weight_map": places})
