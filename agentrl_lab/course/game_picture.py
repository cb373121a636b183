"""A whole game on one screen: a row for each seat, and a column for each night and day."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

Log = Sequence[Mapping[str, Any]]
SHADES = {"night": "#dfe3f2", "day": "#fff8e1"}
SIDE_COLOURS = "#1b5e9e", "#b3261e"


def game_picture(log: Log, title: str) -> Figure:
    """A saved notebook is shown without its styles, so there this stands in for the replay."""
    cast = {entry["seat"]: entry for entry in log if "role" in entry}
    sides = sorted({entry["side"] for entry in cast.values()})
    starts = [number for number, entry in enumerate(log) if "phase" in entry]
    figure, axes = plt.subplots(figsize=(1.5 + 2.0 * len(starts), 1 + 0.68 * len(cast)))
    for column, (start, end) in enumerate(zip(starts, [*starts[1:], len(log)], strict=True)):
        axes.axvspan(column - 0.5, column + 0.5, color=SHADES[log[start]["phase"]], linewidth=0)
        for row, seat in enumerate(cast):
            lines = [_in_short(entry) for entry in log[start:end] if entry.get("seat") == seat]
            text = "\n".join(filter(None, lines))
            axes.text(column, row, text, ha="center", va="center", size=8, parse_math=False)
    axes.set_xticks(range(len(starts)), [log[start]["text"].rstrip(".") for start in starts])
    axes.set_yticks(range(len(cast)), [f"{seat}, {entry['role']}" for seat, entry in cast.items()])
    for label, entry in zip(axes.get_yticklabels(), cast.values(), strict=True):
        label.set_color(SIDE_COLOURS[sides.index(entry["side"]) % 2])
    axes.hlines([row + 0.5 for row in range(len(cast))], -0.5, len(starts), color="white")
    axes.set(xlim=(-0.5, len(starts) - 0.5), ylim=(len(cast) - 0.5, -0.5))
    axes.set_title(f"{title}. {next((e['text'] for e in log if 'winner' in e), '')}")
    axes.xaxis.tick_top()
    axes.grid(visible=False)
    return figure


def _in_short(entry: Mapping[str, Any]) -> str:
    if entry.get("out"):
        return "OUT"
    if "vote" in entry:
        return f"votes {entry['vote']}"
    speaker, _, said = entry["text"].partition(": ")
    return f"“{said}”" if speaker == entry["seat"] else ""
