"""The config that a stopped run goes on with, and what may differ from the one it began with."""

from collections.abc import Mapping
from typing import Any

from agentrl_lab.base.settings import RunConfig
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.runs.folder import Run
from agentrl_lab.train.resolve import resolve, stored_settings
from agentrl_lab.utils.objects import readable
from agentrl_lab.utils.settings import Mark, flatten, is_within, marked

PATIENCE = ("timeout", "retries", "concurrency")  # in any section, a user's own too


def resumed_config(run: Run, chosen: Mapping[str, Any]) -> RunConfig:
    """The stored config, with the user's own settings on top.

    So a recipe that has changed since leaves the run alone. The recipe supplies only a setting
    that the user gave at first, and has now left out.
    """
    stored, first = stored_settings(run), run.inputs.get("command")
    today = resolve(chosen)
    if not _is_alike(run, today) or (first and first["recipe"] != chosen.get("recipe")):
        return today
    values, kept = flatten(today), {*chosen, *(first["keys"] if first else [])}
    own = {key: values[key] for key in kept if key in values}
    return resolve({key: v for key, v in stored.items() if key not in kept} | own)


def _is_alike(run: Run, config: RunConfig) -> bool:
    """A run from before `inputs.json` does not name its recipe."""
    values, keys = config.model_dump(), ["trainer"] if run.inputs else ["trainer", "env"]
    return all(run.config.get(key) == values.get(key) for key in keys)


def check_resume(run: Run, config: RunConfig) -> bool:
    """Whether the run is finished. Most differences from its config are refused."""
    changes, steps = changed_settings(run, config), run.config["steps"]
    finished = bool(run.summary) and config.steps <= steps
    free = marked(type(config), Mark.RESUMABLE, Mark.MEMORY, Mark.REMEASURED)
    allowed = all(is_within(key, free) or key.rpartition(".")[2] in PATIENCE for key in changes)
    if changes and (finished or not allowed or config.steps < steps):
        raise UserError(
            f"Cannot resume {run.path} with another config: {'; '.join(changes.values())}."
        )
    return finished


def changed_settings(run: Run, config: RunConfig) -> dict[str, str]:
    old, new = _in_effect(resolve(stored_settings(run), "stored")), _in_effect(config)
    return {
        key: readable(f"{key} was {old.get(key)!r}, now {new.get(key)!r}")
        for key in old | new
        if old.get(key) != new.get(key)
    }


def _in_effect(config: RunConfig) -> dict[str, Any]:
    if isinstance(config, RLConfig):
        config = config.model_copy(update={"algo": config.chosen_algo})
    return flatten(config.model_dump())
