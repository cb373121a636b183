"""The stages of every run. `driver.py` lists them in order."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from agentrl_lab import exercise
from agentrl_lab.base.identity import Seen
from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import Data, Split, load_data
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.data import as_json
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import WARM_START, RLConfig
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.report import describe_result, result_notes, write_report
from agentrl_lab.runs.trackers import require_tracker
from agentrl_lab.runs.writer import RunWriter, best_checkpoint, writing
from agentrl_lab.train.checkpoints import save_model
from agentrl_lab.train.config import build_trainer
from agentrl_lab.train.loop import Callback, TrainingLoop
from agentrl_lab.train.memory import MemoryGauge, check_fits
from agentrl_lab.train.record import digests, remember_rows, seen_by
from agentrl_lab.train.resuming import AFFECT_FIGURES
from agentrl_lab.train.warm_start import WarmStartTrainer
from agentrl_lab.utils.files import filling, write_json, write_text
from agentrl_lab.utils.objects import is_object
from agentrl_lab.utils.progress import silent


@dataclass
class Job:
    """One call of `train`: what was asked for, and what each stage leaves for the later ones.

    Attributes:
        chosen: the settings that the user gave.
        finished: the run had taken all its steps before this call.
        changes: how this call's settings, data and code differ from those that the run had.
        seen: the rows that the model was trained on before this call.
        warming: the trainer of the warm start, if that is still to run.
    """

    config: RunConfig
    chosen: Mapping[str, Any]
    run: Run
    say: Callable[[str], None]
    callbacks: Sequence[Callback]
    started: float
    cleanup: ExitStack
    resume: bool
    finished: bool
    changes: list[str]
    data: Data = field(default_factory=dict)
    seen: Seen = field(default_factory=Seen)
    trainer: Trainer | None = None
    warming: WarmStartTrainer | None = None
    writer: RunWriter | None = None
    memory: MemoryGauge | None = None
    n_seen: int = 0
    inputs_changed: bool = False
    report_is_due: bool = False

    @property
    def rl(self) -> RLConfig | None:
        """The config, if it is that of an RL run."""
        return (
            self.config
            if isinstance(self.config, RLConfig) and self.config.trainer == "rl"
            else None
        )

    @property
    def delivered(self) -> RLConfig | None:
        return self.rl if self.rl and self.rl.deliver.enabled else None


def prepare_data(job: Job) -> None:
    config = job.config
    if not isinstance(config, ModelConfig) or (job.finished and not job.delivered):
        return
    # Only the run's own rows are kept out of the held-out set. The starting model's get a warning,
    # so that runs from different models are still measured on the same rows.
    own = (
        seen_by(job.run.path, with_start=False, trusted=True)
        if job.resume and not job.delivered
        else None
    )
    job.data, start = load_data(config, job.say, own), seen_by(config.model)
    job.seen = own or Seen()
    held_out = [(row, split.hidden_state) for split in job.data.values() for row in split.held_out]
    job.n_seen = sum(start.holds(*each) for each in held_out)
    job.n_seen = max(job.n_seen, sum(split.n_seen for split in job.data.values()))
    if job.n_seen:
        job.say(
            f"Warning: {config.model} was trained on {job.n_seen} of the {len(held_out)} held-out "
            "rows."
        )
    if job.delivered and job.resume:
        _store_data(job)  # to refuse changed data before anything is wound back


def open_folder(job: Job) -> None:
    """The trainers are built first, so that a bad model or file leaves no folder behind."""
    config, run = job.config, job.run
    if job.finished:
        return
    require_tracker(config.log)
    check_fits(config, job.say)
    job.memory, job.trainer = MemoryGauge(), build_trainer(config, job.say, job.data)
    job.cleanup.callback(lambda: job.trainer.close() if job.trainer else None)
    if job.rl and job.rl.warm_start.steps and not Run(run.path / WARM_START).summary:
        torch.manual_seed(config.seed)
        job.warming = WarmStartTrainer(job.rl.warm_start_stage(), job.say, job.data)

    inputs, now = run.inputs if job.resume else {}, digests(config, job.data)
    edited = [name for name, old in inputs.get("digests", {}).items() if now.get(name, old) != old]
    edited += [key for key in AFFECT_FIGURES if any(c.startswith(f"{key} ") for c in job.changes)]
    job.writer = job.cleanup.enter_context(
        writing(run.path, config.model_dump(), resume=job.resume)
    )
    step, job.inputs_changed = job.writer.checkpoint.get("step", 0), bool(edited)
    job.changes += [f"{name} has changed, so `before` is measured again" for name in edited]
    for change in job.changes:
        job.say(f"Note: {change}.")
    command = {"recipe": job.chosen.get("recipe"), "keys": sorted(job.chosen)}
    changes = [*inputs.get("changes", []), *({"step": step, "change": c} for c in job.changes)]
    write_json(run.path / "inputs.json", {"command": command, "digests": now, "changes": changes})
    if job.data:
        remember_rows(run.path, job.seen, job.data)
        _store_data(job)


def warm_start(job: Job) -> None:
    """A run of its own, within the folder. RL then starts from its model."""
    if job.finished or not (job.rl and job.rl.warm_start.steps):
        return
    stage, run = job.rl.warm_start_stage(), Run(job.run.path / WARM_START)
    job.trainer = None  # to free its model
    if job.warming:
        job.say("Warm start:")
        with writing(run.path, stage.model_dump(), resume=True) as writer:
            remember_rows(run.path, Seen(), {"": Split(job.warming.demonstrations, [])})
            TrainingLoop(stage, job.warming, writer, job.say).run(time.monotonic(), MemoryGauge())
        job.say(describe_result(run.summary))
        job.warming = None
    if not run.report.exists():
        write_report(run)
    exercise.called.update(run.summary["code"])
    from_there = job.rl.model_copy(update={"model": str(run.path.resolve())})
    job.trainer = build_trainer(from_there, silent, job.data)


def take_steps(job: Job) -> None:
    if not (job.trainer and job.writer and job.memory):
        return
    with closing(job.trainer):
        loop = TrainingLoop(job.config, job.trainer, job.writer, job.say, job.callbacks, job.n_seen)
        loop.run(job.started, job.memory, inputs_changed=job.inputs_changed)
    job.trainer = None


def save_best(job: Job) -> None:
    folder = job.run.path / "best"
    if job.run.summary.get("best") and not (job.finished and folder.exists()):
        with filling(folder) as scratch:
            save_model(job.run, best_checkpoint(job.run)["network"], scratch)


def report(job: Job) -> None:
    run, summary = job.run, job.run.summary
    if job.report_is_due or not run.report.exists():
        write_report(run)
    if job.finished:
        job.say(f"{run.path} is already finished. {describe_result(summary)}")
        return
    job.say(describe_result(summary))
    for note in result_notes(run):
        job.say(f"Note: {note}")
    for finding in diagnose(run):
        job.say(f"Note: {finding.problem} `agentrl-lab doctor` and the report say more.")
    job.say(f"{exercise.describe_code(summary['code'])}\nReport: {run.report}")


def _store_data(job: Job) -> None:
    """For a delivered run, and for rows from Python, which no later command could read again."""
    assert isinstance(job.config, ModelConfig)
    for name, source in job.config.data_sources().items():
        if job.delivered or is_object(source.data.train) or is_object(source.data.eval or ""):
            split, folder = job.data[name], job.run.path / "data" / name
            for side, rows in ("train", split.train), ("eval", split.held_out):
                _store_rows(job, rows, folder / f"{side}.jsonl")


def _store_rows(job: Job, rows: list[Any], path: Path) -> None:
    def as_text(info: bool) -> str:
        lines = (
            json.dumps(as_json(row, info=info), ensure_ascii=False, default=str) for row in rows
        )
        return "".join(f"{line}\n" for line in lines)

    if not (job.delivered and path.exists()):
        write_text(path, as_text(info=True))
    # A run from before `Task.info` stored no other columns.
    elif not any(path.read_bytes() == as_text(info).encode("utf-8") for info in (True, False)):
        raise UserError(
            f"Cannot resume {job.run.path}: its data has changed since {path} was written."
        )
