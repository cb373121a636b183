"""Run any config through its stages: data, warm start, training, report and delivery.

A stage does nothing if its result is there already, which is how `--resume` skips finished work.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from agentrl_lab import exercise
from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import Data, Split, load_data
from agentrl_lab.data.identity import Seen
from agentrl_lab.data.rows import Conversation
from agentrl_lab.lm.fast.allocator import return_freed_memory
from agentrl_lab.offline.trainer import OfflineTrainer
from agentrl_lab.rl import RLTrainer
from agentrl_lab.rl.config import WARM_START, RLConfig
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.report import describe_result, result_notes, write_report
from agentrl_lab.runs.trackers import require_tracker
from agentrl_lab.runs.writer import best_checkpoint, explaining_full_disk, refuse_if_used, writing
from agentrl_lab.train import delivery, record
from agentrl_lab.train.builder import build, offline_trainer
from agentrl_lab.train.checkpoints import save_model
from agentrl_lab.train.loop import Callback, TrainingLoop
from agentrl_lab.train.memory import MemoryGauge, check_fits, explaining_full_memory
from agentrl_lab.train.resolve import chosen_settings, note_unused, remember_objects, resolve
from agentrl_lab.train.resume import check_resume, resumed_config
from agentrl_lab.train.reward_check import IdleWatch, check_rewards
from agentrl_lab.utils.files import filling
from agentrl_lab.utils.log import log, notes
from agentrl_lab.utils.plugins import forget_files
from agentrl_lab.utils.settings import expand_home, flatten


def train(
    source: str | Path | RunConfig,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    resume: bool = False,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train from a recipe or a YAML file into the folder `out`, as `agentrl-lab train` does.

    Args:
        quiet: hides notes and progress, and no warning.
        callbacks: each is called as `f(step, metrics)` after every step. If one returns True, the
            run finishes there.
    """
    started, run, chosen = (
        time.monotonic(),
        Run(expand_home(out)),
        chosen_settings(source, overrides),
    )
    if resume := resume and run.exists:
        config = resumed_config(Run.open(run.path), chosen)
        finished = check_resume(run, config)
    else:
        config, finished = resolve(chosen), False
        refuse_if_used(run.path, "Choose another --out, or add --resume if it holds a run.")
    rl = config if isinstance(config, RLConfig) and config.trainer == "rl" else None
    delivered = rl if rl and rl.deliver else None

    with (
        notes(quiet=quiet, to_stdout=True),
        explaining_full_disk(run.path),
        explaining_full_memory(config),
        exercise.recording(),
    ):
        note_unused(config, chosen, flatten(overrides or {}))
        forget_files()
        data = _load_data(config, run, bool(delivered)) if delivered or not finished else {}
        if not finished:
            if delivered:
                delivery.check_ablation(delivered, data)
            try:
                _fit(config, chosen, data, run, callbacks, started, resume)
            finally:
                return_freed_memory()
        if run.summary.get("best") and not (finished and (run.path / "best").exists()):
            with filling(run.path / "best") as scratch:
                save_model(run, best_checkpoint(run)["network"], scratch)
        has_news = delivered and delivery.evaluate_stages(delivered, run)
        if has_news or not run.report.exists():
            write_report(run)
        _announce(run, finished)
        if delivered:
            delivery.hand_over(delivered, run, data)
    return run


def _load_data(config: RunConfig, run: Run, is_delivered: bool) -> Data:
    if not isinstance(config, ModelConfig):
        return {}
    # Only the run's own rows are kept out of the held-out set. The starting model's get a warning,
    # so that runs from different models are still measured on the same rows.
    goes_on = run.exists and not is_delivered
    data = load_data(
        config, record.seen_by(run.path, with_start=False, trusted=True) if goes_on else None
    )
    if is_delivered and run.exists:
        record.store_data(run, config, data)  # to refuse changed data before anything is wound back
    return data


def _fit(
    config: RunConfig,
    chosen: Mapping[str, Any],
    data: Data,
    run: Run,
    callbacks: Sequence[Callback],
    started: float,
    resume: bool,
) -> None:
    """All is built before the folder is written, so that a bad model or file leaves none behind."""
    require_tracker(config.log)
    check_fits(config)
    memory, n_seen = MemoryGauge(), record.count_seen(config, data)
    trainer, evaluator = build(config, data)
    if isinstance(config, RLConfig) and isinstance(trainer, RLTrainer) and not resume:
        check_rewards(config, trainer.policy, trainer.rollouts)
    stage, warm, student = None, Run(run.path / WARM_START), None
    if isinstance(config, RLConfig) and config.trainer == "rl" and config.warm_start:
        del trainer, evaluator  # RL will start from the warm start's model
        stage = config.warm_start_stage()
        torch.manual_seed(config.seed)
        student = None if warm.summary else offline_trainer(stage, data)
    inputs = record.Inputs(run, config, chosen, data)
    with writing(run.path, config.model_dump(), resume=resume) as writer:
        remember_objects(run.path, config)
        inputs.write(writer.checkpoint)
        if stage:
            _warm_start(stage, student, warm)
            del student
            trainer, evaluator = build(
                config.model_copy(update={"model": str(warm.path.resolve())}), data
            )
        if isinstance(config, RLConfig) and isinstance(trainer, RLTrainer) and not resume:
            callbacks = [IdleWatch(config, trainer), *callbacks]
        with closing(trainer):
            loop = TrainingLoop(config, trainer, evaluator, writer, callbacks, inputs.digest)
            loop.run(started, memory, {"n_seen": n_seen} if n_seen else {})


def _warm_start(config: RLConfig, trainer: OfflineTrainer | None, run: Run) -> None:
    """An SFT run, within the folder of the RL run."""
    if trainer:
        log.info("Warm start:")
        with writing(run.path, config.model_dump(), resume=True) as writer:
            remember_objects(run.path, config)
            chats = [each.row for each in trainer.examples if isinstance(each.row, Conversation)]
            record.remember_rows(run.path, Seen(), {"": Split(chats, [])})
            TrainingLoop(config, trainer, trainer, writer).run(time.monotonic(), MemoryGauge(), {})
        log.info(describe_result(run.summary))
    if not run.report.exists():
        write_report(run)
    exercise.called.update(run.summary["code"])


def _announce(run: Run, was_finished: bool) -> None:
    if was_finished:
        log.info(f"{run.path} is already finished. {describe_result(run.summary)}")
        return
    log.info(describe_result(run.summary))
    for note in result_notes(run):
        log.info(f"Note: {note}")
    for finding in diagnose(run):
        log.info(f"Note: {finding.problem} `agentrl-lab doctor` and the report say more.")
    if exercise.stand_ins:
        log.info(exercise.describe_code(run.summary["code"]))
    log.info(f"Report: {run.report}")
