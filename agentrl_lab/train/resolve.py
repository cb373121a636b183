"""From a recipe or a YAML file, plus overrides, to a checked config.

Later layers win: the recipe, the user's file, overrides. Each file's `tiny` or `large` section wins
over the rest of that file.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from pydantic.fields import FieldInfo

import agentrl_lab.tasks  # noqa: F401  (registers the tasks that the recipes name)
from agentrl_lab.base.settings import ModelConfig, OptimSettings, RunConfig
from agentrl_lab.classic.settings import PPOConfig, ReinforceConfig
from agentrl_lab.envs.registry import env_sections
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.lm.loading import is_tiny, size_and_thinking
from agentrl_lab.offline.settings import DPOConfig, RewardConfig, SFTConfig
from agentrl_lab.rl.config import WARM_START, RLConfig
from agentrl_lab.rl.settings import SourceSettings
from agentrl_lab.runs.folder import Run
from agentrl_lab.utils.log import log
from agentrl_lab.utils.objects import PREFIX, readable
from agentrl_lab.utils.settings import explain, flatten, is_within, known_keys, nest
from agentrl_lab.utils.yaml_files import is_plain, read_yaml

TRAINERS: dict[str, type[RunConfig]] = {
    "reinforce": ReinforceConfig,
    "ppo": PPOConfig,
    "sft": SFTConfig,
    "reward": RewardConfig,
    "dpo": DPOConfig,
    "rl": RLConfig,
    WARM_START: RLConfig,
}
LARGE = "Qwen/Qwen3-4B"
RECIPES = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
# What any model that writes at length takes from the `large` section.
LIMITS = ("rollout.max_new_tokens", "rollout.max_context", "rollout.max_turns")
SIZES = "tiny.", "large."
FULL_RL_RATE = OptimSettings().lr
FULL_SFT_RATE = 1e-5  # twice this has been seen to damage Granite 350M
LORA_SFT_RATE = 4e-4
LORA_RATES = 5e-5, 1e-3  # the least and the most that a rate is raised to
Source = str | Path | RunConfig
_trained_here: dict[Path, RunConfig] = {}  # by the run's folder


def load_config(source: Source, overrides: Mapping[str, Any] | None = None) -> RunConfig:
    """Resolve a recipe's name, a YAML file or a config. Overrides have keys like `algo.gamma`."""
    return resolve(chosen_settings(source, overrides))


def chosen_settings(source: Source, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What the user said, as dotted keys: their file's and their overrides, and `recipe`."""
    if isinstance(source, RunConfig):
        chosen = flatten(source)
    elif str(source) in RECIPES:
        chosen = {"recipe": str(source)}
    elif Path(source).name == "config.yaml" and Run(Path(source).parent).exists:
        chosen = stored_settings(Run(Path(source).parent))
    elif Path(source).is_file():
        chosen = _read(Path(source))
    elif Path(source).suffix in (".yaml", ".yml"):
        raise UserError(f"No such file: {source}")
    else:
        raise UserError(f"There is no recipe called '{source}'. {suggest(str(source), RECIPES)}")
    typed = {k: str(v) if isinstance(v, Path) else v for k, v in flatten(overrides or {}).items()}
    if any(key.startswith(SIZES) for key in chosen):
        inherited = _read(RECIPES[chosen["recipe"]]) if str(chosen.get("recipe")) in RECIPES else {}
        chosen = _sized(chosen, inherited | chosen | typed)
    return chosen | typed


def resolve(chosen: Mapping[str, Any], context: Literal["new", "stored"] = "new") -> RunConfig:
    """A `stored` config is only used, so the methods that trained it need not be known here."""
    keys = dict(chosen)
    recipe = _recipe(str(keys.pop("recipe")), keys) if "recipe" in keys else {}
    config = _validate(recipe | keys, context)
    suited = suited_rates(config, recipe) if isinstance(config, ModelConfig) else {}
    return _validate(recipe | suited | keys, context) if suited else config


def suited_rates(config: ModelConfig, written: Mapping[str, Any]) -> dict[str, float]:
    """The rates that suit this config, where its own were `written` for another kind of run.

    Adapters need about ten times the rate of all weights (Schulman et al., 2025), and more in a
    short run. What `written` leaves open for RL on a real model is what Granite 350M trains
    stably with. See docs/real-agents.md.
    """

    def raised(rate: float) -> float:
        return max(rate, min(max(float(f"{10 * rate:.3g}"), LORA_RATES[0]), LORA_RATES[1]))

    is_real_rl = isinstance(config, RLConfig) and not is_tiny(config.model)
    warm = config.warm_start if isinstance(config, RLConfig) else None
    lr = config.optim.lr
    rates: dict[str, float] = {}
    if bool(config.lora) != bool(written.get("lora.rank")):
        lowered = min(float(f"{lr / 10:.3g}"), FULL_RL_RATE if is_real_rl else lr)
        rates["optim.lr"] = raised(lr) if config.lora else lowered
        if warm:
            rates["warm_start.lr"] = raised(warm.lr) if config.lora else min(warm.lr, FULL_SFT_RATE)
    if is_real_rl:
        defaults: dict[str, float] = {"optim.warmup": 2}  # Adam's first steps are its largest
        if warm:
            defaults["warm_start.lr"] = LORA_SFT_RATE if config.lora else FULL_SFT_RATE
        if warm and config.lora:
            defaults["optim.lr"] = 1e-5  # at the usual 5e-5, RL has undone what SFT taught
        rates |= {key: value for key, value in defaults.items() if key not in written}
    return rates


def parse_overrides(words: Iterable[str]) -> dict[str, str | None]:
    """Read `key=value` words. Values stay text, for the config to convert; `null` is None."""
    overrides: dict[str, str | None] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not (key and equals):
            raise UserError(f"'{word}' is not a setting. Write key=value, with no spaces around =.")
        overrides[key] = None if value == "null" else value
    return overrides


def note_unused(config: RunConfig, chosen: Mapping[str, Any], typed: Collection[str]) -> None:
    """A note for each setting of the user's that does nothing.

    A file with no recipe may list every setting, so its defaults are passed over.
    `typed` are the overrides.
    """
    known, values = all_keys(type(config)), dict(chosen) | flatten(config.model_dump())
    for section, why in config.unused_settings().items():
        for key in chosen:
            is_default = key in known and values[key] == known[key].default
            is_meant = key in typed or "recipe" in chosen or not is_default
            # Not for the switch itself, as in overlong.buffer=0.
            if is_meant and is_within(key, [section]) and not why.startswith(key):
                log.info(readable(f"Note: {key}={values[key]} has no effect, since {why}."))


def remember_objects(folder: Path, config: RunConfig) -> None:
    """So that this process can evaluate the run without being given its objects again."""
    _trained_here[folder.resolve()] = config


def stored_settings(run: Run) -> dict[str, Any]:
    stored, config = flatten(run.config), _trained_here.get(run.path.resolve())
    if config and flatten(config.model_dump()).keys() == stored.keys():
        labels, objects = flatten(config.model_dump()), flatten(config)
        return {
            k: objects[k] if v == labels[k] and PREFIX in str(v) else v for k, v in stored.items()
        }
    return stored


def _recipe(name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    if name not in RECIPES:
        raise UserError(f"There is no recipe called '{name}'. {suggest(name, RECIPES)}")
    return _sized(_read(RECIPES[name]), chosen)


def _sized(keys: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """With the `tiny` or `large` section in force, if the chosen model is of that size."""
    model = chosen.get("model")
    is_bundled = model is None or is_tiny(str(model))
    billions, thinks = (0.0, False) if is_bundled else size_and_thinking(str(model))
    size = "tiny" if is_bundled else "large" if billions >= 3 else ""
    common = {key: v for key, v in keys.items() if not key.startswith(SIZES)}
    sized = {key.partition(".")[2]: v for key, v in keys.items() if key.startswith(f"{size}.")}
    may_think = str(chosen.get("template_args.enable_thinking")).lower() != "false"
    if not size and (billions >= 1 or (thinks and may_think)):
        sized = {key: keys[f"large.{key}"] for key in LIMITS if f"large.{key}" in keys}
    return common | sized


def _read(path: Path) -> dict[str, Any]:
    if not isinstance(loaded := read_yaml(path), dict):
        raise UserError(f"{path} must hold settings, such as `recipe: rlvr`.")
    return flatten(loaded)


def all_keys(config: type[RunConfig]) -> dict[str, FieldInfo]:
    """A config's keys, with those of a source and of each registered environment."""
    keys = dict(known_keys(config))
    if issubclass(config, RLConfig):
        keys |= known_keys(SourceSettings, "sources.NAME.")
        for name, section in env_sections().items():
            keys |= known_keys(section, f"{name}.")
    return keys


def _validate(keys: dict[str, Any], context: str) -> RunConfig:
    if (kind := TRAINERS.get(str(keys.get("trainer")))) is None:
        raise UserError(
            f"A config needs `recipe` ({', '.join(RECIPES)}) or `trainer` ({', '.join(TRAINERS)})."
        )
    known = all_keys(kind)
    # In these the user chooses the names, as in `data.columns.query`.
    tables = tuple(
        f"{key}."
        for key, field in known.items()
        if "dict[" in str(field.annotation) and key != "sources"
    )
    for key, value in keys.items():
        general = re.sub(r"^sources\.[^.]+\.", "sources.NAME.", key)
        if general not in known and not general.startswith(tables):
            # The right name under the wrong section is the commonest slip, as in `lr`.
            moved = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
            advice = f"Did you mean '{moved[0]}'?" if moved else suggest(key, known)
            raise UserError(f"There is no setting '{key}' for this recipe. {advice}")
        if general not in known and not is_plain(value):
            raise UserError(
                f"{key} must be text, a number, or a list of those, since it is stored."
            )
    cleared = {
        k: "" for k, v in keys.items() if v is None and k in known and known[k].default == ""
    }
    try:
        return kind.model_validate(nest(keys | cleared), context=context)
    except ValidationError as error:
        raise explain(error) from error
