"""What a run will cost, from a small step of it. Nothing is written."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from tqdm import tqdm

from agentrl_lab.base.evaluator import Evaluator, RolloutEvaluator
from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import load_data, sample_of
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.lm.loading import choose_device
from agentrl_lab.offline.trainer import OfflineTrainer
from agentrl_lab.rl import RLTrainer
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.train.builder import build
from agentrl_lab.train.memory import MemoryGauge, check_fits, expected_bytes, explaining_full_memory
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.log import log, notes
from agentrl_lab.utils.plugins import forget_files

ROWS = 32  # the most that an offline trainer is timed on
SHORT = 3.0  # seconds. Work that takes less is repeated, since its first time is not typical.


@dataclass(frozen=True)
class Cost:
    """`seconds` has each part of the run. `is_idle` says that the small step made no update."""

    seconds: dict[str, float]
    step_seconds: float
    memory: int | None
    is_idle: bool

    def __str__(self) -> str:
        parts = (f"{name} {tqdm.format_interval(each)}" for name, each in self.seconds.items())
        total = tqdm.format_interval(sum(self.seconds.values()))
        lines = [f"Time: about {total} ({', '.join(parts)}), at {self.step_seconds:.3g} s a step."]
        lines += [f"Memory: about {self.memory / 1e9:.1f} GB."] if self.memory else []
        if self.is_idle:
            lines.append(
                "Every group had equal rewards, so nothing was learned. Steps that learn take "
                "about twice as long. `agentrl-lab eval --out` shows why episodes fail."
            )
        return "\n".join(lines)


def estimate(
    source: str | Path | RunConfig,
    overrides: Mapping[str, Any] | None = None,
    *,
    quiet: bool = True,
) -> Cost:
    """Estimate a run's time and peak memory, as `agentrl-lab train --dry-run` does."""
    began, config, gauge = time.monotonic(), load_config(source, overrides), MemoryGauge()
    with notes(quiet=quiet), explaining_full_memory(config):
        forget_files()
        check_fits(config)
        data = load_data(config) if isinstance(config, ModelConfig) else {}
        stages, seconds = {"training": config}, {"loading": 0.0}
        if isinstance(config, RLConfig) and config.warm_start:
            stages = {"warm start": config.warm_start_stage()} | stages
        measuring = 0.0
        for name, stage in stages.items():
            trainer, evaluator = build(stage, data)
            seconds["loading"] += time.monotonic() - began
            log.info(f"Timing a small step of the {name}...")
            with closing(trainer):
                measuring += _measuring_seconds(stage, evaluator)
                step, is_idle = _step_seconds(trainer)
            seconds[name], began = stage.steps * step, time.monotonic()
            del trainer, evaluator
    memory = gauge.peak()
    if isinstance(config, ModelConfig) and (is_idle or not memory):
        memory = max(memory or 0, expected_bytes(config, choose_device(config.device)))
    return Cost(seconds | {"measuring": measuring}, step, memory, is_idle)


def _step_seconds(trainer: Trainer) -> tuple[float, bool]:
    """RL plays one batch of episodes, since a step is only more such batches, one after another."""
    scale, made = 1.0, []
    if isinstance(trainer, RLTrainer):
        rollouts = trainer.rollouts
        small = max(1, min(rollouts.tasks_per_step, rollouts.batch_size // rollouts.group_size))
        if not rollouts.selection:  # which may want a whole step's groups
            scale, rollouts.tasks_per_step = rollouts.tasks_per_step / small, small
    elif isinstance(trainer, OfflineTrainer) and trainer.batch_size > ROWS:
        scale, trainer.batch_size = trainer.batch_size / ROWS, ROWS
    # From the second step on, the optimiser's state is in memory too.
    for group in trainer.optimizer.param_groups:
        for weight in group["params"]:
            weight.grad = torch.zeros_like(weight)
    trainer.optimizer.step()
    trainer.network.zero_grad()
    seconds = _timed(lambda: made.append(trainer.step()))
    return scale * seconds, all(metrics.get("idle_groups") == 1 for metrics in made)


def _measuring_seconds(config: RunConfig, evaluator: Evaluator) -> float:
    """Of all the run's evaluations."""
    count = 2 + ((config.steps - 1) // config.eval.every if config.eval.every else 0)
    if isinstance(evaluator, RolloutEvaluator):
        has_both = isinstance(config, RLConfig) and config.eval.both_starts
        times, watched = _playing_seconds(evaluator), evaluator.rollouts.watched
        other_start = sum(times[name] for name in times if name not in watched) / evaluator.samples
        return count * sum(times.values()) + has_both * other_start
    if not isinstance(evaluator, OfflineTrainer):
        return count * _timed(evaluator.evaluate, 0)
    replies = sum(_playing_seconds(evaluator.replies).values()) if evaluator.replies else 0.0
    scale = max(1, len(evaluator.held_out) / ROWS)
    evaluator.held_out, evaluator.replies = evaluator.held_out[:ROWS], None
    return count * (scale * _timed(evaluator.evaluate, SHORT / 6) + replies)


def _playing_seconds(evaluator: RolloutEvaluator) -> dict[str, float]:
    """For each source's held-out tasks, from one batch of them."""
    times, count = {}, max(1, evaluator.rollouts.batch_size // evaluator.samples)
    for name in evaluator.rollouts.sources:
        if tasks := [task for task in evaluator.tasks if task.data_source == name]:
            few = replace(evaluator, tasks=sample_of(tasks, count))
            times[name] = len(tasks) / len(few.tasks) * _timed(few.play, SHORT / 6)
    return times


def _timed(work: Callable[[], object], patience: float = SHORT) -> float:
    times: list[float] = []
    while not times or sum(times) < patience:
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    return fmean(times[1:] or times)
