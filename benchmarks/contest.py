"""What the contests with TRL share: its settings, a clock, and the least work that a step needs."""

import json
import statistics
import sys
import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from agentrl_lab.base.settings import ModelConfig
from agentrl_lab.lm.fast.packing import plant
from agentrl_lab.train.memory import MemoryGauge

JOB = json.loads(sys.argv[1])
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMON = {"seed": JOB["seed"], "precision": JOB["precision"], "device": JOB["device"]}
COMMON |= {"eval.limit": 1}
memory = MemoryGauge()
ticks: list[float] = []  # at the start, and after each step


def tick(*_: Any, **__: Any) -> None:
    if JOB["device"] == "cuda":
        torch.cuda.synchronize()
    ticks.append(time.perf_counter())


def trl_arguments(config: ModelConfig, rows_in_a_step: int, folder: str) -> dict[str, Any]:
    """Float32 weights and fused Adam, as we have."""
    parts = min(JOB["parts"], rows_in_a_step)
    return {
        "output_dir": folder,
        "seed": config.seed,
        "use_cpu": JOB["device"] == "cpu",
        "bf16": JOB["precision"] == "bfloat16",
        "gradient_checkpointing": JOB["checkpointing"],
        "optim": "adamw_torch_fused",
        "model_init_kwargs": {"dtype": "float32"},
        "max_steps": config.steps,
        "per_device_train_batch_size": rows_in_a_step // parts,
        "gradient_accumulation_steps": parts,
        "learning_rate": config.optim.lr,
        "lr_scheduler_type": "constant",
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def clock() -> Any:
    import transformers

    class Clock(transformers.TrainerCallback):
        on_train_begin = on_step_end = tick

    return Clock()


def forward_operations(
    model: Any, sequences: Sequence[list[int]], actions: Sequence[list[bool]]
) -> tuple[int, int]:
    """Two for each weight and distinct token: in the layers, and in the head for the actions."""
    (tree,) = plant(sequences)
    acted = {
        token
        for n, path in tree.paths.items()
        for token, on in zip(path, actions[n], strict=True)
        if on
    }
    layers = sum(weight.numel() for weight in model.base_model.layers.parameters())
    return 2 * layers * len(tree.ids), 2 * model.get_output_embeddings().weight.numel() * len(acted)


def later_steps(values: Sequence[float]) -> float:
    """The mean without the first step, which also sets up kernels and Adam's state."""
    return statistics.mean(values[1:] or values)


def finish(figures: dict[str, float]) -> None:
    seconds = later_steps([end - start for start, end in pairwise(ticks)])
    print(json.dumps({"seconds": seconds, "peak GB": (memory.peak() or 0) / 1e9} | figures))
