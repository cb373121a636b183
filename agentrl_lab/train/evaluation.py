"""Measure a model on held-out cases without training it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Literal
from urllib.parse import urlsplit

from agentrl_lab.base.evaluator import Evaluator
from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import Data, load_data, sample_of
from agentrl_lab.data.identity import Seen
from agentrl_lab.errors import UserError
from agentrl_lab.lm.endpoint import Endpoint
from agentrl_lab.lm.loading import is_reward_model, locate
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.runs import measurement
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.writer import refuse_if_used
from agentrl_lab.train.builder import build_evaluator, rl_evaluator
from agentrl_lab.train.checkpoints import model_of, run_holding, settings_for_use
from agentrl_lab.train.record import seen_by
from agentrl_lab.train.resolve import chosen_settings, resolve
from agentrl_lab.utils.event_loop import wait_for_all
from agentrl_lab.utils.log import log, notes
from agentrl_lab.utils.objects import PREFIX
from agentrl_lab.utils.plugins import forget_files
from agentrl_lab.utils.settings import Mark, expand_home, flatten, is_within, marked

INSTEAD = {"rollout.temperature": "eval.temperature", "rollout.samples": "eval.samples"}
SIDES = {"eval": "held-out", "train": "training"}
Prepared = tuple[str, RunConfig, Data, Evaluator]  # the first says what is measured


@dataclass(frozen=True)
class Evaluation:
    """Every held-out figure, the name of the main one, and how many cases they come from.

    `n_seen` counts the cases that the model was trained on. It is 0 unless there were no others.
    """

    metric: str
    figures: dict[str, float]
    n_eval: int
    episodes: Sequence[dict[str, Any]]
    n_seen: int = 0


def evaluate(
    target: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    recipe: str | Path | None = None,
    quiet: bool = True,
    out: str | Path | None = None,
    split: Literal["train", "eval"] = "eval",
) -> Evaluation:
    """Evaluate a run, a model or an endpoint, as `agentrl-lab eval` does.

    A run is measured as its own config says, against the model that it started from. So is its
    `best` folder. With `recipe`, or for a bare model, the model is measured as that recipe would
    before training. If `model` is among the overrides, that is the one which a win rate is against.
    For an endpoint it is the name to ask for. Rows that the model was trained on are left out.

    Args:
        out: a new folder, for the episodes, the pass rates and a report.
        split: `train` measures on training rows, to choose among them or to make SFT data.
    """
    overrides, is_remote = flatten(overrides or {}), str(target).startswith(("http://", "https://"))
    if out is not None:
        refuse_if_used(expand_home(out), "Choose another --out.")
    with notes(quiet=quiet):
        forget_files()
        prepare = _with_endpoint if is_remote else _with_model
        name, config, data, evaluator = prepare(str(target), overrides, recipe, split)
        for key in overrides:
            if is_within(key, marked(type(config), Mark.TRAINING)):
                advice = f" Did you mean {INSTEAD[key]}?" if key in INSTEAD else ""
                log.info(f"Note: {key} has no effect, since nothing is trained here.{advice}")
        if out is not None:  # now, so that a place which cannot be written wastes no measuring
            expand_home(out).mkdir(parents=True, exist_ok=True)
        log.info(f"Measuring on {evaluator.n_eval} {SIDES[split]} cases...")
        outcome = evaluator.measure()
    n_seen, metric = sum(each.n_seen for each in data.values()), evaluator.metric
    if out is not None:
        result: dict[str, Any] = {"target": name, "split": split, "metric": metric}
        result |= {"figures": outcome.metrics, "n_eval": outcome.n_cases, "n_seen": n_seen}
        measurement.store(expand_home(out).resolve(), config.model_dump(), result, outcome.episodes)
    return Evaluation(metric, outcome.metrics, outcome.n_cases, outcome.episodes, n_seen)


def _with_model(
    target: str, overrides: dict[str, Any], recipe: str | Path | None, split: str
) -> Prepared:
    run = run_holding(target) if expand_home(target).name != "model" else None  # a bare model
    with model_of(target) as model:
        trained: str | None = model
        if recipe is None and run:
            given = chosen_settings(run.path / "config.yaml", overrides)
            settings = _run_settings(Run.open(run.path)) | {key: given[key] for key in overrides}
        else:
            source = Path(recipe or ("reward-model" if is_reward_model(model) else "rlvr"))
            trained = locate(model) if "model" in overrides else None
            settings = chosen_settings(source, {"model": model} | overrides)
        # A saved model has its adapters merged in.
        merged = {"lora.rank": 0} if trained and "lora.rank" in settings else {}
        config = resolve(settings | merged, "stored")
        data: Data = {}
        if isinstance(config, ModelConfig):
            data = _rows(config, split, seen_by(target, trusted=recipe is None and bool(run)))
        evaluator = build_evaluator(config, data)
        try:
            if trained:
                evaluator.load(Path(trained))
        except (OSError, RuntimeError, UnpicklingError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"Cannot evaluate {trained} with these settings: {cause}") from error
    return target, config, data, evaluator


def _with_endpoint(
    url: str, overrides: dict[str, Any], recipe: str | Path | None, split: str
) -> Prepared:
    model = str(overrides.pop("model", ""))
    config = resolve(chosen_settings(Path(recipe or "rlvr"), overrides), "stored")
    if not (isinstance(config, RLConfig) and config.trainer == "rl"):
        raise UserError("An endpoint can only play episodes, so give --recipe an RL recipe.")
    limits = config.rollout.max_new_tokens, config.eval.temperature, config.scoring.concurrency
    endpoint = Endpoint(url, model, *limits, timeout=600, retries=3)
    (model,) = wait_for_all([endpoint.choose_model()])
    data, address = _rows(config, split, None), urlsplit(url)
    # The address is stored, and may hold a password or a key.
    name = f"{model} at {address.netloc.rpartition('@')[2]}"
    return name, config, data, rl_evaluator(config, data, endpoint)


def _rows(config: ModelConfig, split: str, seen: Seen | None) -> Data:
    """With the rows to measure on in `held_out`."""
    if split == "eval":
        return load_data(config, seen, training=False)
    # All that any later run could hold out is set aside, whatever its eval.limit.
    everything = config.eval.model_copy(update={"limit": sys.maxsize})
    data = load_data(config.model_copy(update={"eval": everything}))
    limit = config.eval.limit
    return {
        name: replace(each, train=[], held_out=sample_of(each.train, limit))
        for name, each in data.items()
    }


def _run_settings(run: Run) -> dict[str, Any]:
    """Its config, with its own copies in place of rows that another process passed from Python."""
    settings = settings_for_use(run)
    sections = {f"sources.{name}": name for name in run.config.get("sources", {})}
    sections |= {"data": ""} if (run.path / "data" / "eval.jsonl").exists() else {}
    for section, name in sections.items():
        sides = {f"{section}.{side}": f"{side}.jsonl" for side in ("train", "eval")}
        if any(isinstance(v := settings.get(key), str) and v.startswith(PREFIX) for key in sides):
            settings = {
                k: v for k, v in settings.items() if not k.startswith(f"{section}.columns.")
            }
            settings |= {key: str(run.path / "data" / name / file) for key, file in sides.items()}
            settings[f"{section}.convert"] = None
    return settings
