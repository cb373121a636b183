"""One side of a GRPO contest with TRL, for `speed.py`.

Both get the same model, prompts in the same order, group size, token limit, learning rate and loss.
Both hold float32 weights and Adam's state, and compute in the given precision.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from typing import Any

import torch

from agentrl_lab.base.splits import load_splits, rows_for_step
from agentrl_lab.lm.loading import locate
from agentrl_lab.rewards import Attempt, grade_answer, register_reward
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.train.config import build_trainer
from agentrl_lab.train.memory import MemoryGauge
from agentrl_lab.train.resolve import load_config

JOB = json.loads(sys.argv[1])
IS_SMALL = JOB["work"] == "grpo"
scores: list[float] = []


def pay(text: str, truth: str) -> float:
    """In 32 tokens SmolLM2 solves nothing, so it is paid for digits. Noise leaves no group idle."""
    digits = sum(map(str.isdigit, text)) / 32  # each is one token
    scores.append(digits if IS_SMALL else float(grade_answer(text, truth)))
    return scores[-1] + 0.001 * random.random()


@register_reward
def contest(attempt: Attempt) -> float:
    return pay(attempt.response, attempt.task.ground_truth)


def settings() -> RLConfig:
    keys = {"seed": JOB["seed"], "precision": JOB["precision"], "device": "cpu", "steps": 60}
    keys |= {"reward": "contest", "system_prompt": "", "eval.limit": 1}
    if IS_SMALL:
        keys |= {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "data.train": JOB["gsm8k"]}
        keys |= {"steps": JOB["steps"], "optim.lr": 5e-5}
        keys |= {"rollout.prompts": 2, "rollout.max_new_tokens": 32}
    config = load_config("rlvr", keys)
    assert isinstance(config, RLConfig)
    return config


def ours(config: RLConfig) -> tuple[list[float], list[float], dict[str, float]]:
    trainer, lengths, operations = build_trainer(config, lambda text: None), [], []
    ticks = [time.perf_counter()]
    for step in range(1, config.steps + 1):
        outcome = trainer.step(step)
        ticks.append(time.perf_counter())
        lengths.append(outcome.metrics["length"])
        operations.append(least_operations(trainer.policy.model, outcome.episodes))
    return ticks, lengths, {"operations": statistics.mean(operations[1:])} if IS_SMALL else {}


def least_operations(model: Any, episodes: list[dict[str, Any]]) -> float:
    """Two a weight to sample a token and six to train it, with each prompt read once."""
    seats = [seat for episode in episodes for seat in episode["seats"].values()]
    prompts = {tuple(seat["tokens"][: seat["actions"].index(True)]) for seat in seats}
    written = sum(sum(seat["actions"]) for seat in seats)
    head = model.get_output_embeddings().weight.numel()
    layers = sum(weight.numel() for weight in model.base_model.layers.parameters())
    return 8 * (layers * (written + sum(map(len, prompts))) + head * written)


def peer(config: RLConfig) -> tuple[list[float], list[float], dict[str, float]]:
    import datasets
    import transformers
    import trl

    rollout, ticks = config.rollout, []
    tasks, _ = load_splits(config.data, "prompts", 1, lambda text: None)
    rows = [
        {"prompt": [{"role": "user", "content": task.query}], "truth": task.ground_truth}
        for step in range(1, config.steps + 1)
        for task in rows_for_step(tasks, rollout.prompts, step, config.seed)
    ]

    def reward(completions: list[Any], truth: list[str], **_: Any) -> list[float]:
        return [pay(c[0]["content"], t) for c, t in zip(completions, truth, strict=True)]

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ticks.append(time.perf_counter())

        on_train_begin = on_step_end

    with tempfile.TemporaryDirectory() as scratch:
        arguments = trl.GRPOConfig(
            output_dir=scratch,
            seed=config.seed,
            use_cpu=True,
            bf16=JOB["precision"] == "bfloat16",
            gradient_checkpointing=False,
            optim="adamw_torch_fused",
            model_init_kwargs={"dtype": "float32"},
            max_steps=config.steps,
            shuffle_dataset=False,
            num_generations=rollout.samples,
            per_device_train_batch_size=rollout.prompts * rollout.samples // JOB["parts"],
            gradient_accumulation_steps=JOB["parts"],
            max_completion_length=rollout.max_new_tokens,
            learning_rate=config.optim.lr,
            lr_scheduler_type="constant",
            beta=0.0,
            loss_type="dapo",
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = trl.GRPOTrainer(
            model=locate(config.model),
            reward_funcs=reward,
            args=arguments,
            train_dataset=datasets.Dataset.from_list(rows),
            callbacks=[Clock()],
        )
        trainer.train()
    logs = trainer.state.log_history[: config.steps]
    return ticks, [row["completions/mean_length"] for row in logs], {}


if __name__ == "__main__":
    random.seed(JOB["seed"])
    torch.manual_seed(JOB["seed"])
    memory, config = MemoryGauge(), settings()
    ticks, lengths, more = (ours if JOB["side"] == "ours" else peer)(config)
    steps = [end - start for start, end in pairwise(ticks)]
    part = len(scores) // (4 if IS_SMALL else 12)
    figures = {
        # The first step also sets up kernels and Adam's state.
        "seconds": statistics.mean(steps[1:]) if IS_SMALL else sum(steps),
        "peak GB": (memory.peak() or 0) / 1e9,
        "tokens a reply": statistics.mean(lengths),
        "reward at first": statistics.mean(scores[:part]),
        "reward at last": statistics.mean(scores[-part:]),
    }
    print(json.dumps(figures | more))
