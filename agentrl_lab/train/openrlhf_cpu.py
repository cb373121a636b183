"""A run folder from training an export on the real OpenRLHF, to set beside one of our own."""

import time
from pathlib import Path

from matplotlib.figure import Figure

from agentrl_lab.backends.openrlhf.adapter import read_manifest
from agentrl_lab.backends.openrlhf.cpu import HARDWARE, launch, read_metrics
from agentrl_lab.backends.openrlhf.flags import placement_flags
from agentrl_lab.backends.openrlhf.install import BASELINE
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import is_tiny
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.report import write_report
from agentrl_lab.runs.writer import writing
from agentrl_lab.train.evaluation import evaluate
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.log import log


def exported_config(exported: Path) -> RLConfig:
    """The config that a folder was made from, if it can run on a CPU."""
    manifest = read_manifest(exported)
    config = load_config(exported / "config.yaml")
    assert isinstance(config, RLConfig)
    if manifest["version"] != BASELINE or not is_tiny(str(exported / "model")):
        raise UserError(
            f"The CPU run takes the tiny model and OpenRLHF {BASELINE}. Export with model=tiny."
        )
    return config


def train_on_cpu(exported: Path, out: Path) -> Run:
    """Write an ordinary run folder, with OpenRLHF's model, metrics and log in it."""
    started, exported, out = time.monotonic(), exported.resolve(), out.resolve()
    config = exported_config(exported)
    before = evaluate(config.model, recipe=exported / "config.yaml")
    with writing(out, config.model_dump(), resume=False) as writer:
        flags = read_manifest(exported)["flags"] | placement_flags(config, 1, 1) | HARDWARE
        flags |= {
            "ckpt.output_dir": out / "model",
            "ckpt.path": out / "checkpoints",
            "logger.tensorboard_dir": out / "openrlhf",
            "logger.wandb.run_name": "events",
        }
        log.info(
            f"Starting Ray, vLLM and DeepSpeed, which takes minutes. Log: {out / 'openrlhf.log'}"
        )
        launch(exported, flags, out / "openrlhf.log", config.steps)
        for step, metrics in read_metrics(out / "openrlhf" / "events").items():
            writer.log(step, metrics)
        after = evaluate(out / "model", {"model": config.model}, recipe=exported / "config.yaml")
        writer.store("eval", 0, before.episodes, before.figures)
        writer.store("eval", config.steps, after.episodes, after.figures)
        writer.finish(
            {"metric": after.metric, "n_eval": after.n_eval, "steps": config.steps}
            | {"before": before.figures[after.metric], "after": after.figures[after.metric]}
            | {"seconds": time.monotonic() - started, "code": {}, "peak_memory": None}
            | {"eval_before": before.figures, "eval_after": after.figures}
        )
    write_report(writer.run)
    return writer.run


def plot_side_by_side(runs: dict[str, Run], path: Path) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("reward", "length"), strict=True):
        for label, run in runs.items():
            axes.plot(*run.curve(metric), label=label)
        axes.set(xlabel="training step", ylabel=metric)
        axes.legend(frameon=False)
    figure.savefig(path)
