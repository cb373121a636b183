"""Take a recipe, a YAML file or a run to another training system."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from agentrl_lab.backends.openrlhf.flags import Profile
from agentrl_lab.backends.openrlhf.folder import write_folder
from agentrl_lab.backends.openrlhf.install import BASELINE, Version
from agentrl_lab.backends.verl.folder import write_verl_folder
from agentrl_lab.base.splits import Data, load_data
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import WARM_START, RLConfig
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.writer import has_checkpoint, latest_checkpoint, refuse_if_used
from agentrl_lab.train.checkpoints import model_of
from agentrl_lab.train.resolve import LARGE, Source, chosen_settings, load_config, suited_rates
from agentrl_lab.utils.log import log
from agentrl_lab.utils.plugins import forget_files
from agentrl_lab.utils.settings import expand_home, flatten


def export(
    source: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    profile: Profile = "hybrid",
    version: Version = BASELINE,
    nodes: int | None = None,
    gpus: int | None = None,
    agent: bool = False,
    data: Data | None = None,
) -> Path:
    """Export for OpenRLHF, as `agentrl-lab export openrlhf` does.

    A finished run's export repeats that run from the model that RL started with. An unfinished
    run's starts from its last checkpoint. `data` saves reading the rows again.
    """
    out = expand_home(out)
    with _exportable(source, overrides, out, "OpenRLHF") as (config, copy_model):
        write_folder(
            config,
            data or load_data(config),
            out,
            profile=profile,
            version=version,
            nodes=nodes,
            gpus=gpus,
            agent=agent,
            copy_model=copy_model,
        )
    return out


def export_verl(
    source: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    nodes: int | None = None,
    gpus: int | None = None,
) -> Path:
    """Export for verl, as `agentrl-lab export verl` does. Runs are treated as in `export`."""
    out = expand_home(out)
    with _exportable(source, overrides, out, "verl") as (config, copy_model):
        write_verl_folder(config, load_data(config), out, nodes, gpus, copy_model)
    return out


@contextmanager
def _exportable(
    source: str | Path,
    overrides: Mapping[str, Any] | None,
    out: Path,
    framework: str,
) -> Iterator[tuple[RLConfig, bool]]:
    """The config, and whether its model is a temporary one that the export must copy."""
    run, overrides = Run(expand_home(source)), flatten(overrides or {})
    refuse_if_used(out, advice="Choose another --out.")
    if own := run.exists and (run.summary or latest_checkpoint(run)).get("own_code"):
        raise UserError(
            f"{source} was trained with your own {', '.join(own)}, which {framework} cannot run. "
            "Code that passes its exercise's tests counts as the library's. To export the settings "
            f"with the library's code, name {run.path / 'config.yaml'}."
        )
    with ExitStack() as cleanup:
        goes_on = (
            run.exists and not run.summary and has_checkpoint(run) and "model" not in overrides
        )
        if goes_on:
            model = cleanup.enter_context(model_of(run.path))
            overrides = {"model": model, "warm_start.steps": 0} | overrides
        elif (warm := run.path / WARM_START / "model").is_dir() and "model" not in overrides:
            overrides = {"model": warm.resolve(), "warm_start.steps": 0} | overrides
        file = run.path / "config.yaml"
        source = file if file.is_file() else source
        config = _with_suitable_rate(_load(source, overrides), source, overrides)
        if config.lora and framework == "OpenRLHF":
            config = _without_lora(config)
        forget_files()
        yield config, goes_on


def _with_suitable_rate(
    config: RLConfig, source: str | Path, overrides: Mapping[str, Any]
) -> RLConfig:
    """A stored rate is for LoRA or for all weights. It does not survive a change between them."""
    stored = chosen_settings(source)
    was_lora = bool(int(stored.get("lora.rank") or 0))
    if "optim.lr" in stored and "optim.lr" not in overrides and was_lora != bool(config.lora):
        return _load(config, suited_rates(config, flatten(config) | {"lora.rank": was_lora}))
    return config


def _without_lora(config: RLConfig) -> RLConfig:
    full = _load(config, {"lora.rank": 0, "lora.alpha": None})
    full = _load(full, suited_rates(full, flatten(config)))
    log.warning(
        f"OpenRLHF cannot send adapters to vLLM, so the export trains all weights, with "
        f"optim.lr={full.optim.lr:g}. `export verl` keeps LoRA."
    )
    return full


def _load(source: Source, overrides: Mapping[str, Any]) -> RLConfig:
    config = load_config(source, overrides)
    if not isinstance(config, RLConfig):
        raise UserError(f"trainer={config.trainer}: only RL on a language model can be exported.")
    if "model" not in config.model_fields_set:
        return _load(source, {**overrides, "model": LARGE})
    return config
