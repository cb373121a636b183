"""Drawings that several lessons share."""

from collections.abc import Mapping

from agentrl_lab.course.plots import panels

BOX = {"boxstyle": "round,pad=0.6", "facecolor": "#cfe3f5", "edgecolor": "none"}
ARROW = {"arrowstyle": "-|>", "color": "#444"}


def draw_loop(stages: Mapping[str, str], back: str) -> None:
    """Boxes in a row, and an arrow back to the first.

    Args:
        stages: the text of each box, and the label of the arrow that leaves it.
        back: the label of the arrow back.
    """
    axes = panels(width=3.1 * len(stages), height=1.9)
    axes.set(xlim=(-0.45, len(stages) - 0.55), ylim=(-1, 0.6))
    axes.axis("off")
    last = len(stages) - 1
    for x, (text, label) in enumerate(stages.items()):
        axes.text(x, 0, text, ha="center", va="center", bbox=BOX)
        if x < last:
            axes.annotate("", (x + 0.68, 0), (x + 0.32, 0), arrowprops=ARROW)
            axes.text(x + 0.5, 0.08, label, ha="center", va="bottom", size=9)
    axes.plot([last, last, 0], [-0.38, -0.7, -0.7], color=ARROW["color"], linewidth=1)
    axes.annotate("", (0, -0.34), (0, -0.73), arrowprops=ARROW)
    axes.text(last / 2, -0.77, back, ha="center", va="top", size=9)
