"""A run's memory: the least that it will need, what to do if it runs out, and the most it used."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.errors import UserError
from agentrl_lab.lm.fast.recomputation import WORKING, activation_room, kept_bytes
from agentrl_lab.lm.loading import BUNDLED, SMALLER, choose_device, outline, read_config
from agentrl_lab.lm.memory import device_bytes, refuse_if_too_large
from agentrl_lab.lm.precision import choose_precision, has_fast_bfloat16
from agentrl_lab.offline.settings import DPOConfig, RewardConfig
from agentrl_lab.rewards.names import names_a_model, parse_reward
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.utils.failures import is_out_of_memory
from agentrl_lab.utils.log import log
from agentrl_lab.utils.settings import Mark, flatten, marked

PROGRAM_BYTES = 700_000_000  # Python, the libraries and a tokenizer


def check_fits(config: RunConfig) -> None:
    """Refuse a run that cannot fit, before its weights are downloaded."""
    if not isinstance(config, ModelConfig) or config.model in BUNDLED:
        return
    device = choose_device(config.device)
    needed, advice = least_bytes(config, device), SMALLER
    half = "float16" if device.type == "cuda" and not has_fast_bfloat16(device) else "bfloat16"
    lighter = f"lora.rank=8 precision={half}"
    lora = config.lora.model_copy(update={"rank": 8})
    least = least_bytes(config.model_copy(update={"lora": lora, "precision": half}), device)
    if least < needed:
        advice = f"With {lighter} it needs {least / 1e9:.1f} GB. Or else: {SMALLER.lower()}"
    refuse_if_too_large(f"Training {config.model}", needed, device, advice)
    if isinstance(config, RLConfig):
        rollout, room = config.rollout, device_bytes(device) - needed
        rows = min(rollout.batch_size, rollout.prompts * rollout.samples)
        turns = 1 if config.is_one_turn else rollout.max_turns
        longest = min(rollout.max_context, turns * rollout.max_new_tokens)
        # Only a warning, since replies that end early need less.
        if rows * (each := longest * cache_bytes(config, device)) > room:
            log.warning(
                f"at full length, the KV cache of {rows} episodes takes "
                f"{rows * each / 1e9:.1f} GB, and only {room / 1e9:.1f} GB is left beside the "
                f"model. If memory runs out, set rollout.batch_size={max(1, room // each)}."
            )


def expected_bytes(config: ModelConfig, device: torch.device) -> int:
    """About the run's peak in an update. A large KV cache can take more."""
    model = read_config(config.model).get_text_config()
    sizes, width = outline(config.model, "CausalLM")
    itemsize = getattr(torch, choose_precision(config.precision, device, width)).itemsize
    layer = kept_bytes(model, itemsize, config.optim.micro_batch_tokens)
    learning = 0 if config.lora.rank else _n_learning(sizes, config)
    room = activation_room(sum(sizes.values()), learning, device)
    activations = max(WORKING * layer, min(room, model.num_hidden_layers * layer))
    program = PROGRAM_BYTES if device.type in ("cpu", "mps") else 0
    return program + least_bytes(config, device) + activations


def cache_bytes(config: ModelConfig, device: torch.device) -> int:
    """The keys and values of one token."""
    model = read_config(config.model).get_text_config()
    layers, width = (getattr(model, key, 0) for key in ("num_hidden_layers", "hidden_size"))
    heads = getattr(model, "num_attention_heads", 1)
    head_size = getattr(model, "head_dim", None) or width // heads
    numbers = 2 * layers * head_size * (getattr(model, "num_key_value_heads", None) or heads)
    return numbers * getattr(torch, choose_precision(config.precision, device, width)).itemsize


def _n_learning(sizes: dict[str, int], config: ModelConfig) -> int:
    frozen = config.optim.frozen
    return sum(size for name, size in sizes.items() if not any(part in name for part in frozen))


def least_bytes(config: ModelConfig, device: torch.device) -> int:
    """For weights, gradients and the optimiser's state. Activations come on top."""

    def held(sizes: dict[str, int], width: int) -> int:
        dtype = getattr(torch, choose_precision(config.stored, device, width))
        return sum(sizes.values()) * dtype.itemsize

    head = "SequenceClassification" if isinstance(config, RewardConfig) else "CausalLM"
    sizes, width = outline(config.model, head)
    copy = held(sizes, width)
    # A weight that learns adds a float32 gradient, and Adam's two averages or Muon's one.
    learning = 0 if config.lora.rank else 8 if config.optim.name == "muon" else 12
    total = copy + learning * _n_learning(sizes, config)
    has_reference = isinstance(config, DPOConfig)
    if isinstance(config, RLConfig):
        has_reference = config.algo.needs_reference
        names = filter(names_a_model, parse_reward(config.reward))
        judges = [outline(name, "SequenceClassification") for name in names]
        total += sum(held(*judge) for judge in judges)
        frozen_models = filter(None, (config.teacher.model, config.rubric.model))
        total += sum(held(*outline(name, "CausalLM")) for name in frozen_models)
        if config.algo.chosen_estimator.has_critic:
            # It starts from the policy or from a reward model, so count the smallest.
            trunks = [(sizes, width), *judges]
            total += min(held(*trunk) + learning * sum(trunk[0].values()) for trunk in trunks)
    return total + (copy if has_reference and not config.lora.rank else 0)


@contextmanager
def explaining_full_memory(config: RunConfig) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        now, keys = flatten(config), marked(type(config), Mark.MEMORY)
        knobs = " or ".join(f"{key} (now {now[key]})" for key in keys)
        advice = (
            f"Lower {knobs}, and add --resume. If that is not enough, start a new run with "
            "lora.rank=8, shorter texts or a smaller model."
        )
        raise UserError(f"Memory ran out. {advice if knobs else 'Lower envs.'}") from error


class MemoryGauge:
    """Make one as a run starts.

    A process's peak cannot be reset, so only its first run gets a figure for main memory.
    """

    _used = False

    def __init__(self) -> None:
        self.is_first, MemoryGauge._used = not MemoryGauge._used, True
        if torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats()

    def peak(self) -> int | None:
        """In bytes: of tensors on the CUDA device if one was used, or else of the process."""
        if torch.cuda.is_initialized():
            devices = range(torch.cuda.device_count())
            if on_gpu := max(torch.cuda.max_memory_allocated(device) for device in devices):
                return on_gpu
        if not self.is_first:
            return None
        if sys.platform == "win32":
            return psutil.Process().memory_info().peak_wset
        if sys.platform == "linux":
            # Not getrusage, which there starts from the peak of the process that launched this.
            status = Path("/proc/self/status").read_text(encoding="utf-8", errors="replace")
            return 1024 * int(found[1]) if (found := re.search(r"VmHWM:\s*(\d+)", status)) else None
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
