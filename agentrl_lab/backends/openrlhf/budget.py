"""What a set of OpenRLHF's flags will do, worked out before any GPU is rented."""

import json
import shlex
from pathlib import Path
from typing import Any

from agentrl_lab.backends.memory import ModelSize, kv_cache_bytes, training_bytes
from agentrl_lab.exercise import exercise


def script_flags(folder: Path) -> dict[str, Any]:
    """The flags in an export's `run.sh`, without their dashes. A switch has the value True."""
    script = (folder / "run.sh").read_text(encoding="utf-8")
    flags: dict[str, Any] = {}
    for line in script.splitlines():
        if line.startswith("  --") and not line.startswith(("  -- ", "  --runtime-env-json")):
            name, *words = shlex.split(line)
            values = [_number_or_text(word) for word in words] or [True]
            flags[name.removeprefix("--")] = values[0] if len(values) == 1 else values
    return flags


def _number_or_text(word: str) -> Any:
    try:
        return json.loads(word)
    except ValueError:
        return word


@exercise("v0_4")
def step_plan(flags: dict[str, Any]) -> dict[str, int]:
    """How OpenRLHF divides a run into steps, and a step into updates.

    Args:
        flags: whole numbers under these names. Leave it unchanged.
            "data.max_samples": the prompts in one pass over the data.
            "train.num_episodes": the passes over the data.
            "rollout.batch_size": the prompts in one step.
            "rollout.n_samples_per_prompt": the samples of each prompt.
            "train.max_epochs": how often a step trains on each of its samples.
            "train.batch_size": the samples in one update, over all the GPUs.
            "train.micro_batch_size": the samples in one backward pass on one GPU.
            "actor.num_nodes" and "actor.num_gpus_per_node": the machines, and the GPUs in each.

    Returns:
        "steps": the steps of the run. Each pass drops the prompts that do not fill a last step.
        "samples": the samples of one step.
        "updates": the updates of one step.
        "accumulation": the backward passes that each GPU makes for one update.

    Raises:
        ValueError: if a step's samples do not make a whole number of updates, or an update does
            not give each GPU the same whole number of micro-batches.
    """
    prompts, update = flags["rollout.batch_size"], flags["train.batch_size"]
    samples = prompts * flags["rollout.n_samples_per_prompt"]
    gpus = flags["actor.num_nodes"] * flags["actor.num_gpus_per_node"]
    at_once = gpus * flags["train.micro_batch_size"]
    if samples % update:
        raise ValueError(f"A step's {samples} samples do not divide into updates of {update}.")
    if update % at_once:
        raise ValueError(f"The GPUs take {at_once} samples at once, but an update has {update}.")
    return {
        "steps": flags["data.max_samples"] // prompts * flags["train.num_episodes"],
        "samples": samples,
        "updates": samples // update * flags["train.max_epochs"],
        "accumulation": update // at_once,
    }


@exercise("v0_4")
def gpu_budget(model: ModelSize, flags: dict[str, Any], gpu_bytes: float) -> dict[str, float]:
    """An estimate of what each GPU holds when it both samples and trains, with no critic.

    There are actor.num_nodes × actor.num_gpus_per_node GPUs. These are the parts on one of them:

    - State: `training_bytes`, under ds.zero_stage and ds.adam_offload.
    - Weights: 2 bytes a parameter, shared out among the GPUs at stage 3 only. State includes them.
    - Reference: as large as the weights if algo.kl.init_coef is above 0. Otherwise there is none.
    - Logits: 8 bytes for each entry of the vocabulary, at each of the data.max_len tokens of each
      of the train.micro_batch_size samples.
    - Engine: the share vllm.gpu_memory_utilization of the GPU.

    An engine spans vllm.tensor_parallel_size GPUs. Its parts of all of them hold one copy of the
    model at 2 bytes a parameter, and the rest is KV cache.

    Args:
        model: has `parameters`, `layers`, `kv_heads`, `head_size` and `vocabulary`.
        flags: the values of the flags above. The switches ds.adam_offload, ds.enable_sleep and
            vllm.enable_sleep are off if they are false or missing. Leave it unchanged.
        gpu_bytes: the memory of one GPU.

    Returns:
        "training": state + reference + logits, plus the engine unless vllm.enable_sleep is on.
        "sampling": engine + reference + state. With ds.enable_sleep, count weights and not state.
        "sequences": how many whole sequences of data.max_len tokens one engine's cache holds. It
            is never below 0.
    """
    gpus = flags["actor.num_nodes"] * flags["actor.num_gpus_per_node"]
    stage, tokens = flags["ds.zero_stage"], flags["data.max_len"]
    state = training_bytes(model.parameters, gpus, stage, flags.get("ds.adam_offload", False))
    weights = 2 * model.parameters / (gpus if stage == 3 else 1)
    reference = weights if flags["algo.kl.init_coef"] > 0 else 0
    logits = 8 * flags["train.micro_batch_size"] * tokens * model.vocabulary
    engine = flags["vllm.gpu_memory_utilization"] * gpu_bytes
    cache = engine * flags["vllm.tensor_parallel_size"] - 2 * model.parameters
    sequence = kv_cache_bytes(tokens, model.layers, model.kv_heads, model.head_size)
    return {
        "training": state + reference + logits + (0 if flags.get("vllm.enable_sleep") else engine),
        "sampling": engine + reference + (weights if flags.get("ds.enable_sleep") else state),
        "sequences": max(0, int(cache // sequence)),
    }
