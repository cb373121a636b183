"""The notebooks' plots, kept here so that their cells can stay about RL."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from agentrl_lab.runs import Run


def use_course_style() -> None:
    style: dict[Any, Any] = {
        "figure.dpi": 80,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.alpha": 0.25,
        "legend.frameon": False,
    }
    plt.rcParams.update(style)


def panels(count: int = 1, width: float = 4.8, height: float = 3.1) -> Any:
    """One set of axes, or a row of them."""
    return plt.subplots(1, count, figsize=(width * count, height), layout="constrained")[1]


def plot_spread(axes: Axes, curves: Any, label: str, x: Any = None) -> None:
    """Plot the mean of (seeds, steps) curves, with a band from their 10th to 90th percentile."""
    curves = np.asarray(curves, dtype=float)
    x = np.arange(1, curves.shape[1] + 1) if x is None else x
    (line,) = axes.plot(x, curves.mean(axis=0), label=label)
    low, high = np.percentile(curves, [10, 90], axis=0)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.legend()


def plot_runs(
    axes: Axes, groups: Mapping[str, Sequence[Run]], metric: str, smooth: int = 1
) -> None:
    """Plot a metric with one line a run and one colour a group, averaged over `smooth` steps."""
    for colour, (label, runs) in enumerate(groups.items()):
        for index, run in enumerate(runs):
            steps, values = run.curve(metric)
            means = _running_means(values, smooth)
            axes.plot(steps, means, f"C{colour}", alpha=0.8, label=None if index else label)
    axes.set(xlabel="training step", ylabel=metric)
    if len(groups) > 1:
        axes.legend()


def plot_reliability(axes: Axes, confidence: Any, correct: Any, label: str) -> None:
    """Plot how often predictions come true against their confidence, in six equal groups."""
    confidence, correct = np.asarray(confidence), np.asarray(correct)
    groups = np.array_split(confidence.argsort(), 6)
    points = [(confidence[group].mean(), correct[group].mean()) for group in groups]
    axes.plot([0.5, 1], [0.5, 1], color="0.6", linestyle=":")
    axes.plot(*zip(*points, strict=True), marker="o", label=label)
    axes.set(xlabel="confidence", ylabel="share right")
    axes.legend()


def plot_build(curve: Sequence[float], run: Run, metric: str, smooth: int = 1) -> None:
    """Plot what a build logged, beside a metric of the library's run."""
    axes = panels(width=6)
    for label, values in ("the build", curve), ("the library", run.curve(metric)[1]):
        axes.plot(range(1, len(values) + 1), _running_means(values, smooth), label=label)
    axes.set(xlabel="training step", ylabel=metric + f", mean of {smooth} steps" * (smooth > 1))
    axes.legend()


def _running_means(values: Sequence[float], count: int) -> list[float]:
    return [float(np.mean(values[max(0, i - count + 1) : i + 1])) for i in range(len(values))]
