"""Metrics for Weights & Biases or Trackio, beside the TensorBoard file that every run writes."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import log
from agentrl_lab.utils.settings import Feature

Log = Callable[[int, dict[str, float]], None]


class LogSettings(Feature):
    to: Literal["wandb", "trackio"] | None = None
    """Also send the config and the metrics there. It needs the extra of that name."""
    project: str = "agentrl-lab"
    """The project to file the run under."""


def require_tracker(settings: LogSettings) -> None:
    if settings.to and not importlib.util.find_spec(settings.to):
        raise UserError(
            f"log.to={settings.to} needs that package: python -m pip install {settings.to}"
        )


@contextmanager
def tracking(settings: LogSettings, name: str, config: dict[str, Any]) -> Iterator[Log]:
    """Yield `log(step, metrics)`.

    The run folder has everything, so a failure here is only noted.
    """
    if not settings.to:
        yield lambda step, metrics: None
        return
    tracker, is_working = importlib.import_module(settings.to), True

    def attempt(action: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        nonlocal is_working
        try:
            if is_working:
                action(*arguments, **options)
        except Exception as error:  # each service has its own kinds
            is_working = False
            log.warning(f"{settings.to} failed, and gets no more metrics: {error}")

    attempt(tracker.init, project=settings.project, name=name, config=config)
    try:
        yield lambda step, metrics: attempt(tracker.log, dict(metrics), step=step)
    finally:
        attempt(tracker.finish)
