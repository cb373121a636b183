"""Train several configs over the same seeds on the same budget."""

import itertools
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agentrl_lab.base.settings import RunConfig
from agentrl_lab.errors import UserError
from agentrl_lab.offline.settings import OfflineConfig
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.runs.comparison import Comparison
from agentrl_lab.runs.folder import Run
from agentrl_lab.train.driver import train
from agentrl_lab.train.resolve import RECIPES, load_config
from agentrl_lab.train.resume import check_resume
from agentrl_lab.utils.log import log
from agentrl_lab.utils.settings import expand_home

MARKER = ".comparison"

Launch = Callable[[RunConfig, Path], None]


def compare(
    sources: Sequence[str | Path],
    overrides: Mapping[str, Any] | None = None,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 3,
    out: str | Path,
    launch: Launch | None = None,
) -> Comparison:
    """Train every source with every combination in `vary`, as `agentrl-lab compare` does.

    Finished runs in `out` are kept and unfinished ones go on. `launch` trains one config into one
    folder, by default in this process.
    """
    out = expand_home(out)
    if seeds < 1:
        raise UserError("A comparison needs at least one seed.")
    configs, budget = on_one_budget(_variants(sources, overrides or {}, vary or {}))
    if out.exists() and not (out / MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} is in use, and not by a comparison. Choose another --out.")

    # Seed by seed, so that a machine that slows down over time slows every config alike.
    plan = [
        (label, config.model_copy(update={"seed": seed}), out / _folder(label) / f"seed-{seed}")
        for seed in range(seeds)
        for label, config in configs.items()
    ]
    # Checked for all before any trains, since this also refuses a run with another config.
    done = [_is_done(path, config) for _, config, path in plan]
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    log.info(budget)
    groups: dict[str, list[Run]] = {label: [] for label in configs}
    for number, (label, config, path) in enumerate(plan):
        place = f"[{number + 1}/{len(plan)}] {label}, seed {config.seed}"
        log.info(f"{place}: already finished" if done[number] else place)
        if not done[number]:
            (launch or _train_here)(config, path)
        groups[label].append(Run.open(path))
    return Comparison(groups, budget)


def _is_done(path: Path, config: RunConfig) -> bool:
    if not Run(path).exists:
        return False
    run = Run.open(path)
    # `train` would lengthen it, but with a falling learning rate that is not the same run.
    if (steps := run.config["steps"]) != config.steps:
        raise UserError(f"{path} has {steps} steps, not {config.steps}. Choose another --out.")
    return check_resume(run, config)


def on_one_budget(configs: dict[str, RunConfig]) -> tuple[dict[str, RunConfig], str]:
    """Give every config as many training examples as the first has, and say what was done."""
    first = next(iter(configs.values()))
    sizes = {label: _examples_per_step(config) for label, config in configs.items()}
    steps = dict.fromkeys(configs, first.steps)
    said = f"Every run takes {first.steps} steps. Steps may differ in how much they play."
    if all(sizes.values()):
        budget = first.steps * _examples_per_step(first)
        steps = {label: max(1, round(budget / size)) for label, size in sizes.items()}
        used = sorted({steps[label] * size for label, size in sizes.items()})
        span = f"{used[0]:,}" if len(used) == 1 else f"{used[0]:,} to {used[-1]:,}"
        said = f"Every run trains on {span} examples (episodes, or written replies)."
    return {k: c.model_copy(update={"steps": steps[k]}) for k, c in configs.items()}, said


def _examples_per_step(config: RunConfig) -> int:
    """0 for Gymnasium, where the size of a step can depend on how well the agent plays."""
    if isinstance(config, RLConfig):
        return config.rollout.prompts * config.rollout.samples
    if isinstance(config, OfflineConfig):
        return config.batch_size * (2 if config.kind == "preferences" else 1)
    return 0


def _variants(
    sources: Sequence[str | Path], overrides: Mapping[str, Any], vary: Mapping[str, Sequence[Any]]
) -> dict[str, RunConfig]:
    if not sources or not all(vary.values()):
        raise UserError("Name at least one recipe or YAML file, and a value for each --vary.")
    if folder := next((s for s in sources if Path(s).is_dir() and str(s) not in RECIPES), None):
        raise UserError(f"{folder} is a folder. To compare two finished runs, leave out --out.")
    if "seed" in overrides or "seed" in vary:
        raise UserError("A comparison sets the seeds itself. Say how many with --seeds.")
    if "steps" in vary:
        raise UserError("All runs of a comparison share one budget, so steps cannot vary.")
    configs: dict[str, RunConfig] = {}
    for source, values in itertools.product(sources, itertools.product(*vary.values())):
        changes = dict(zip(vary, values, strict=True))
        name = [str(source)] if len(sources) > 1 or not vary else []
        label = " ".join(name + [f"{key}={value}" for key, value in changes.items()])
        if label in configs:
            raise UserError(f"'{label}' is listed twice.")
        config = load_config(source, {**overrides, **changes})
        if isinstance(config, RLConfig) and "algo.log_kl" not in {**overrides, **changes}:
            config = load_config(config, {"algo.log_kl": True})
        configs[label] = config
    return configs


def _folder(label: str) -> str:
    """A name that every file system takes. The checksum keeps similar labels apart."""
    readable = re.sub(r"[^A-Za-z0-9_.=+-]+", "_", label)[-60:].strip("._")
    return f"{readable}-{zlib.crc32(label.encode('utf-8')):08x}"


def _train_here(config: RunConfig, path: Path) -> None:
    train(config, out=path, resume=True, quiet=True)
