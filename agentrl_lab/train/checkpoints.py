"""A trainer's state for a checkpoint, and the model that a checkpoint stands for."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.base.settings import ModelConfig
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.classic.trainer import save_agent
from agentrl_lab.errors import UserError
from agentrl_lab.rl import RLTrainer
from agentrl_lab.rl.config import WARM_START
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.writer import latest_checkpoint
from agentrl_lab.train.builder import choose_weights, starting_model
from agentrl_lab.train.resolve import resolve, stored_settings
from agentrl_lab.utils.failures import is_out_of_memory
from agentrl_lab.utils.log import log, notes
from agentrl_lab.utils.settings import expand_home


def learned_weights(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Frozen weights, which under LoRA are nearly all, come from the starting model again."""
    weights = network.named_parameters(remove_duplicate=False)
    frozen = {name for name, weight in weights if not weight.requires_grad}
    return {name: value for name, value in network.state_dict().items() if name not in frozen}


def load_weights(network: torch.nn.Module, weights: dict[str, torch.Tensor], run: Run) -> None:
    with _explaining_a_misfit(run):
        network.load_state_dict(network.state_dict() | weights)


def restore(trainer: Trainer, saved: dict[str, Any], run: Run) -> None:
    """The learning rates stay those of the present config."""
    rates = [group["lr"] for group in trainer.optimizer.param_groups]
    load_weights(trainer.network, saved.pop("network"), run)
    with _explaining_a_misfit(run):
        trainer.optimizer.load_state_dict(saved.pop("optimizer"))
    for group, rate in zip(trainer.optimizer.param_groups, rates, strict=True):
        group["initial_lr"] = rate
    trainer.steps_done = saved["step"]
    if isinstance(trainer, RLTrainer):
        trainer.rollouts.steps_done = saved["step"]
    if saved["history"]:
        trainer.replay(saved["history"])


def run_holding(model: str | Path) -> Run | None:
    """The run, if `model` is a run folder, or its `model` or `best` folder."""
    path = expand_home(model)
    folders = [path, path.parent] if path.name in ("model", "best") else [path]
    return next((Run(folder) for folder in folders if Run(folder).exists), None)


def settings_for_use(run: Run) -> dict[str, Any]:
    """A run's settings, with the model that its last stage started from."""
    warm = run.path / WARM_START
    return stored_settings(run) | ({"model": str(warm.resolve())} if Run(warm).summary else {})


def save_model(run: Run, weights: dict[str, torch.Tensor], folder: Path) -> None:
    """Write the model that a checkpoint's weights make of the run's starting model."""
    config = resolve(
        settings_for_use(run) | ({"device": "cpu"} if "model" in run.config else {}), "stored"
    )
    if not isinstance(config, ModelConfig):
        save_agent(weights, folder)
        return
    with notes(quiet=True):
        choose_weights(loaded := starting_model(config), config)
    if config.trainer == "rl":  # its checkpoints hold the critic too
        weights = {
            k.removeprefix("policy."): v for k, v in weights.items() if k.startswith("policy.")
        }
    load_weights(loaded.model, weights, run)
    loaded.save(folder)


@contextmanager
def model_of(target: str | Path) -> Iterator[str]:
    """Yield a name to load. For an unfinished run it is a temporary copy of the last checkpoint."""
    if not (run := Run(expand_home(target))).exists:
        yield str(target)
    elif Run.open(run.path).summary:
        yield str(run.path / "model")
    elif checkpoint := latest_checkpoint(run):
        log.info(f"{target} is unfinished. Using its checkpoint of step {checkpoint['step']}.")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            save_model(run, checkpoint.pop("network"), Path(folder))
            del checkpoint
            yield folder
    elif Run(run.path / WARM_START).exists:
        log.info(f"{target} has no checkpoint of RL yet. Using its warm start.")
        with model_of(run.path / WARM_START) as name:
            yield name
    else:
        raise UserError(
            f"{target} is unfinished and has no checkpoint yet. Train it with --resume."
        )


@contextmanager
def _explaining_a_misfit(run: Run) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise UserError(
            f"The checkpoint in {run.path} does not fit the model that the config "
            f"names. Has that model changed? {error!s:.300}"
        ) from error
