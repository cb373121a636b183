"""The stages that make a run something to hand over, with `deliver.enabled`.

Each writes its result in one step, so a resumed run skips those that are there.
"""

import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentrl_lab.base.splits import Data, load_data
from agentrl_lab.envs.lifecycle import closing_all
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.runs.card import model_card
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.report import describe_stage
from agentrl_lab.train import evaluation
from agentrl_lab.train.exports import export
from agentrl_lab.train.resolve import load_config, parse_overrides
from agentrl_lab.utils.files import unused_path, write_json, write_text
from agentrl_lab.utils.log import log, notes

# OpenRLHF refuses other values of these, and neither changes what is learned.
LEFT_TO_OPENRLHF = {"eval.metric": None, "device": "auto"}


def check_ablation(config: RLConfig, data: Data) -> None:
    """Try the ablation on one row, to catch a slip before any training."""
    if not config.deliver.ablation:
        return
    with closing_all() as envs, notes(quiet=True):
        row = data[""].held_out[0]
        envs.make(config.build_envs(), row)  # so that a fault of the run's is not blamed on it
        try:
            changed = load_config(config, _ablation(config))
            assert isinstance(changed, RLConfig)
            if changed.data != config.data:
                row = load_data(changed, training=False)[""].held_out[0]
            envs.make(changed.build_envs(), row)
        except (UserError, ValueError) as error:
            raise UserError(f"deliver.ablation: {error}") from error


def evaluate_stages(config: RLConfig, run: Run) -> bool:
    """Measure before and after each stage, and under the ablation. True if anything is new."""
    summary, stages = run.summary, run.stages
    if not stages and (card := _card(run)).exists():  # the run has been made longer since
        card.rename(unused_path(card))

    def measure(target: str | Path, **options: Any) -> tuple[float, int]:
        result = evaluation.evaluate(target, quiet=False, **options)
        return result.figures[summary["metric"]], result.n_eval

    before = summary["before"], summary["n_before"]
    plan: dict[str, Callable[[], tuple[float, int]]] = {"Starting model": lambda: before}
    if config.warm_start.steps:
        plan["Starting model"] = lambda: measure(config.model, recipe=run.path / "config.yaml")
        plan["After the warm start"] = lambda: before
    plan["After RL"] = lambda: (summary["after"], summary["n_eval"])
    if changes := _ablation(config):
        plan[f"After RL, with {config.deliver.ablation}"] = lambda: measure(
            run.path, overrides=changes
        )
    for name in (due := list(plan)[len(stages) :]):
        score, n_eval = plan[name]()
        stages.append({"name": name, "score": score, "n_eval": n_eval})
        write_json(run.path / "evaluation.json", {"steps": summary["steps"], "stages": stages})
    for stage in stages:
        log.info(f"  {describe_stage(summary['metric'], stage)}")
    return bool(due)


def hand_over(config: RLConfig, run: Run, data: Data) -> None:
    """Write the model card and the export."""
    if not (card := _card(run)).exists():
        write_text(card, model_card(run))
    log.info(f"Model, with its card: {card.parent}")
    out = run.path / "openrlhf"
    if (out / "config.yaml").is_file() and Run(out).config["steps"] != config.steps:
        out.rename(unused_path(out))  # the run has been made longer since
    try:
        if not out.exists():
            with (
                tempfile.TemporaryDirectory(dir=run.path, suffix=".partial") as aside,
                notes(quiet=True),
            ):
                export(run.path, LEFT_TO_OPENRLHF, out=Path(aside, "export"), data=data).rename(out)
        log.info(f"For OpenRLHF: {out}")
    except UserError as error:
        log.info(f"No OpenRLHF export was written. {error}")


def _ablation(config: RLConfig) -> dict[str, Any]:
    return parse_overrides(shlex.split(config.deliver.ablation))


def _card(run: Run) -> Path:
    return run.path / "model" / "README.md"
