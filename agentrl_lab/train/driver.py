"""Run any config through the stages: data, warm start, training, evaluation, report and export."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from agentrl_lab import exercise
from agentrl_lab.base.settings import RunConfig
from agentrl_lab.lm.fast.allocator import return_freed_memory
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.writer import explaining_full_disk, refuse_if_used
from agentrl_lab.train import delivery, stages
from agentrl_lab.train.config import build_trainer
from agentrl_lab.train.loop import Callback
from agentrl_lab.train.memory import explaining_full_memory
from agentrl_lab.train.resolve import chosen_settings, resolve, unused_notes
from agentrl_lab.train.resuming import check_resume, resumed_config
from agentrl_lab.train.stages import Job
from agentrl_lab.utils.plugins import forget_files
from agentrl_lab.utils.progress import only_warnings, printable
from agentrl_lab.utils.settings import expand_home, flatten

__all__ = ["STAGES", "build_trainer", "train"]

# Each stage does nothing if the config does not ask for it, or if its result is there already.
STAGES = [
    stages.prepare_data,
    delivery.check_ablation,
    stages.open_folder,
    stages.warm_start,
    stages.take_steps,
    stages.save_best,
    delivery.evaluate_stages,
    stages.report,
    delivery.write_card,
    delivery.export_run,
]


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
        callbacks: each is called as `f(step, metrics)` after every step. If one returns True, the
            run finishes there.
    """
    started, run = time.monotonic(), Run(expand_home(out))
    chosen = chosen_settings(source, overrides)
    say = only_warnings if quiet else lambda text: print(printable(text), flush=True)
    finished, changes = False, list[str]()
    if resume := resume and run.exists:
        config = resumed_config(Run.open(run.path), chosen)
        finished, changes = check_resume(run, config)
    else:
        config = resolve(chosen)
        refuse_if_used(run.path, "Choose another --out, or add --resume if it holds a run.")
    for note in unused_notes(config, chosen, flatten(overrides or {})):
        say(note)

    forget_files()
    with (
        explaining_full_disk(run.path),
        explaining_full_memory(config),
        exercise.recording(),
        ExitStack() as cleanup,
    ):
        cleanup.callback(return_freed_memory)
        job = Job(config, chosen, run, say, callbacks, started, cleanup, resume, finished, changes)
        for stage in STAGES:
            stage(job)
    return run
