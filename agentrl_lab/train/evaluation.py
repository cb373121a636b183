"""Measure a model on held-out cases without training it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from agentrl_lab.base.settings import ModelConfig
from agentrl_lab.base.splits import Data, load_data
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import is_reward_model, locate
from agentrl_lab.runs.folder import Run
from agentrl_lab.train.builder import build_evaluator
from agentrl_lab.train.checkpoints import model_of, run_holding, settings_for_use
from agentrl_lab.train.record import seen_by
from agentrl_lab.train.resolve import chosen_settings, resolve
from agentrl_lab.utils.log import log, notes
from agentrl_lab.utils.objects import PREFIX
from agentrl_lab.utils.plugins import forget_files
from agentrl_lab.utils.settings import Mark, expand_home, flatten, is_within, marked

INSTEAD = {"rollout.temperature": "eval.temperature", "rollout.samples": "eval.samples"}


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
) -> Evaluation:
    """Evaluate a run or a model, as `agentrl-lab eval` does.

    A run is measured as its own config says, against the model that it started from. So is its
    `best` folder. With `recipe`, or for a bare model, the model is measured as that recipe would
    before training. If `model` is among the overrides, that is the one which a win rate is against.
    Rows that the model was trained on are left out.
    """
    folder, overrides = expand_home(target), flatten(overrides or {})
    run = run_holding(target) if folder.name != "model" else None  # which is a bare model
    with notes(quiet=quiet), model_of(target) as model:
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
        for key in overrides:
            if is_within(key, marked(type(config), Mark.TRAINING)):
                advice = f" Did you mean {INSTEAD[key]}?" if key in INSTEAD else ""
                log.info(f"Note: {key} has no effect, since nothing is trained here.{advice}")

        forget_files()
        data: Data = {}
        if isinstance(config, ModelConfig):
            seen = seen_by(target, trusted=recipe is None and bool(run))
            data = load_data(config, seen, training=False)
        evaluator = build_evaluator(config, data)
        try:
            if trained:
                evaluator.load(Path(trained))
        except (OSError, RuntimeError, UnpicklingError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"Cannot evaluate {trained} with these settings: {cause}") from error
        log.info(f"Measuring on {evaluator.n_eval} held-out cases...")
        outcome = evaluator.measure()
    n_seen = sum(split.n_seen for split in data.values())
    return Evaluation(evaluator.metric, outcome.metrics, outcome.n_cases, outcome.episodes, n_seen)


def _run_settings(run: Run) -> dict[str, Any]:
    """Its config, with its own copies in place of rows that another process passed from Python."""
    settings = settings_for_use(run)
    sections = {f"sources.{name}": name for name in run.config.get("sources", {})} or {"data": ""}
    for section, name in sections.items():
        sides = {f"{section}.{side}": f"{side}.jsonl" for side in ("train", "eval")}
        if any(isinstance(v := settings.get(key), str) and v.startswith(PREFIX) for key in sides):
            settings = {
                k: v for k, v in settings.items() if not k.startswith(f"{section}.columns.")
            }
            settings |= {key: str(run.path / "data" / name / file) for key, file in sides.items()}
            settings[f"{section}.convert"] = None
    return settings
