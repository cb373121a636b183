"""Several configs' runs side by side: a table, plots, and which differences are more than noise."""

import csv
import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING

import numpy as np

from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.pages import render
from agentrl_lab.runs.report import as_svg, new_figure
from agentrl_lab.runs.scores import is_rate, lower_is_better
from agentrl_lab.runs.statistics import differ, interval
from agentrl_lab.utils.files import write_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVES = ("reward", "return", "loss", "judge", "kl", "length")


def _late(run: Run, *names: str) -> float | None:
    """A training figure over the last fifth of the run, or else its held-out counterpart."""
    for name in names:
        if values := run.curve(name)[1]:
            return mean(values[-max(1, len(values) // 5) :])
    return run.summary["eval_after"].get(names[0])


COLUMNS: dict[str, Callable[[Run], float | None]] = {
    "held-out": lambda run: run.summary["after"],
    "reward": lambda run: _late(run, "reward", "return"),
    "KL": lambda run: _late(run, "kl"),
    "length": lambda run: _late(run, "length"),
    "seconds": lambda run: run.summary["seconds"],
    "memory (MB)": lambda run: (peak := run.summary["peak_memory"]) and peak / 1e6,
}


@dataclass(frozen=True)
class Comparison:
    """Finished runs by config, a run for each seed, and the budget that they shared in words."""

    groups: dict[str, list[Run]]
    budget: str

    def values(self, label: str, column: str) -> list[float]:
        """One figure for each seed, or none if any run lacks it."""
        found = [COLUMNS[column](run) for run in self.groups[label]]
        return [] if None in found else [value for value in found if value is not None]

    @property
    def columns(self) -> list[str]:
        return [name for name in COLUMNS if any(self.values(k, name) for k in self.groups)]

    def table(self) -> list[list[str]]:
        """A header, then a row for each config: means with their 95% intervals over the seeds."""
        rows = [["config", "before", *self.columns]]
        for label, runs in self.groups.items():
            rate = is_rate(self._metric(label))
            cells = [_show(self.values(label, c), rate and c == "held-out") for c in self.columns]
            rows.append([label, _show([run.summary["before"] for run in runs], rate), *cells])
        return rows

    def verdicts(self) -> list[str]:
        """Among configs that were measured alike, whether the best really leads the others."""
        alike: dict[tuple[str, str], dict[str, list[float]]] = {}
        for label, (run, *_) in self.groups.items():
            data = run.config.get("data", {})
            held_out = data.get("eval") or data.get("train") or run.config["env"]
            scores = alike.setdefault((self._metric(label), held_out), {})
            scores[label] = self.values(label, "held-out")
        return [
            line for (metric, _), scores in alike.items() for line in self._rank(metric, scores)
        ]

    def _rank(self, metric: str, scores: dict[str, list[float]]) -> list[str]:
        sign = 1 if lower_is_better(metric, None) else -1
        best, *others = sorted(scores, key=lambda label: sign * mean(scores[label]))
        if not others:
            return [f"{best}: no other config has the same metric and held-out data."]
        if len(scores[best]) < 2:
            return [f"One seed cannot tell a difference in {metric} from noise."]
        lines = [f"Best mean held-out {metric.replace('_', ' ')}: {best}."]
        cases = self.groups[best][0].summary["n_eval"] if is_rate(metric) else None
        for other in others:
            real = differ(scores[best], scores[other], pairs=math.comb(len(scores), 2), cases=cases)
            lines.append(f"{other}: {'worse, beyond' if real else 'within'} the noise.")
        return lines

    def __str__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, "± is a 95% interval over the seeds.", "", *self.verdicts()])

    def plot_curve(self, axes: "Axes", name: str) -> None:
        """Each config's mean curve with its 95% band, against the share of the budget spent."""
        for colour, (label, runs) in enumerate(self.groups.items()):
            curves = [dict(zip(*run.curve(name), strict=True)) for run in runs]
            if steps := sorted(set.intersection(*map(set, curves))):
                middle, half = interval([[curve[step] for step in steps] for curve in curves])
                x, style = np.array(steps) / runs[0].summary["steps"], f"C{colour}"
                axes.plot(x, middle, color=style, label=self._name(label))
                axes.fill_between(x, middle - half, middle + half, color=style, alpha=0.1, lw=0)
        axes.set(xlabel="share of the budget", ylabel=name)
        axes.legend(fontsize=7, frameon=False)

    def plot_column(self, axes: "Axes", column: str) -> None:
        """Each config's seeds as dots, and their mean with its 95% interval."""
        for row, label in enumerate(self.groups):
            if values := self.values(label, column):
                middle, half = interval(values)
                axes.errorbar(middle, row, xerr=half, fmt="D", color=f"C{row}", capsize=3)
                axes.plot(values, [row] * len(values), ".", color="0.2", zorder=3)
        axes.set_yticks(range(len(self.groups)), [self._name(label) for label in self.groups])
        axes.set(xlabel=column, ylim=(len(self.groups) - 0.5, -0.5))

    def write(self, folder: Path) -> Path:
        """Write `comparison.html` and, with a row for each run, `comparison.csv`."""
        sheet = csv.writer(text := io.StringIO())
        sheet.writerow(["config", "seed", "metric", "before", *COLUMNS])
        for label, runs in self.groups.items():
            for run in runs:
                known = label, run.config["seed"], run.summary["metric"], run.summary["before"]
                sheet.writerow([*known, *(read(run) for read in COLUMNS.values())])
        write_text(folder / "comparison.csv", text.getvalue())

        runs = [run for group in self.groups.values() for run in group]
        logged = [name for name in CURVES if any(run.curve(name)[0] for run in runs)]
        charts = [_chart(self.plot_column, name) for name in self.columns]
        charts += [_chart(self.plot_curve, name) for name in logged]
        page = render("comparison.html", name=folder.resolve().name, it=self, charts=charts)
        write_text(folder / "comparison.html", page)
        return folder / "comparison.html"

    def _name(self, label: str) -> str:
        """For a plot: without a key that all labels share, and with no `$` to start a formula."""
        key = label.partition("=")[0] + "="
        if all(other.startswith(key) for other in self.groups):
            label = label.removeprefix(key)
        return (label if len(label) <= 40 else "…" + label[-39:]).replace("$", r"\$")

    def _metric(self, label: str) -> str:
        return self.groups[label][0].summary["metric"]


def _chart(plot: Callable[["Axes", str], None], name: str) -> dict[str, str]:
    figure = new_figure(5.6, 3, layout="constrained")
    plot(figure.subplots(), name)
    return {"name": name, "svg": as_svg(figure)}


def _show(values: list[float], as_percent: bool) -> str:
    if not values:
        return "-"
    middle, half = (float(part) for part in interval(values))
    decimals = 2 - (abs(middle) >= 10) - (abs(middle) >= 100)
    form = ".1%" if as_percent else f".{decimals}f"
    return f"{middle:{form}}" + ("" if math.isnan(half) else f" ± {half:{form}}")
