"""The config that a stopped run goes on with, and what may differ from the one it began with."""

from collections.abc import Mapping
from fnmatch import fnmatch
from typing import Any

from agentrl_lab.base.settings import RunConfig
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.runs.folder import Run
from agentrl_lab.train.memory import MEMORY_SETTINGS
from agentrl_lab.train.resolve import load_config, resolve
from agentrl_lab.utils.objects import readable
from agentrl_lab.utils.settings import flatten

# What a user may need to change to get a stopped run going.
AFFECT_FIGURES = ("rollout.max_context", "llm_judge.url")
MAY_CHANGE = (
    *AFFECT_FIGURES,
    *MEMORY_SETTINGS,
    *"steps device optim.lr algo.critic_lr optim.max_grad_norm".split(),
    *"checkpoint.* eval.every eval.patience rollout.store_every log.* scoring.* ray.*".split(),
    *"vllm.* *.timeout *.retries *.concurrency".split(),
)


def resumed_config(run: Run, chosen: Mapping[str, Any]) -> RunConfig:
    """The stored config, with the user's own settings on top.

    So a recipe that has changed since leaves the run alone. The recipe supplies only a setting
    that the user gave at first, and has now left out.
    """
    stored, first = flatten(run.config), run.inputs.get("command")
    today = resolve(chosen)
    if not _is_alike(run, today) or (first and first["recipe"] != chosen.get("recipe")):
        return today
    values, kept = flatten(today.model_dump()), {*chosen, *(first["keys"] if first else [])}
    own = {key: values[key] for key in kept if key in values}
    return resolve({key: v for key, v in stored.items() if key not in kept} | own)


def _is_alike(run: Run, config: RunConfig) -> bool:
    """A run from before `inputs.json` does not name its recipe."""
    values, keys = config.model_dump(), ["trainer"] if run.inputs else ["trainer", "env"]
    return all(run.config.get(key) == values.get(key) for key in keys)


def check_resume(run: Run, config: RunConfig) -> tuple[bool, list[str]]:
    """Whether the run is finished, and how the config differs. Most differences are refused."""
    old, new = _in_effect(load_config(run.path / "config.yaml")), _in_effect(config)
    changes = {
        key: readable(f"{key} was {old.get(key)!r}, now {new.get(key)!r}")
        for key in old | new
        if _comparable(old.get(key)) != _comparable(new.get(key))
    }
    finished = bool(run.summary) and new["steps"] <= old["steps"]
    allowed = all(any(fnmatch(key, pattern) for pattern in MAY_CHANGE) for key in changes)
    if changes and (finished or not allowed or new["steps"] < old["steps"]):
        raise UserError(
            f"Cannot resume {run.path} with another config: {'; '.join(changes.values())}."
        )
    return finished, list(changes.values())


def _in_effect(config: RunConfig) -> dict[str, Any]:
    if isinstance(config, RLConfig):
        config = config.model_copy(update={"algo": config.chosen_algo})
    return flatten(config.model_dump())


def _comparable(value: Any) -> Any:
    """A Python object gets a new name in each process. Its contents are checked by their digest."""
    return readable(value) if isinstance(value, str) else value
