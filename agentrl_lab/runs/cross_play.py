"""A cross-play table: every player against every other, as text, as a plot and as a file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from agentrl_lab.algos.league import worst_cases
from agentrl_lab.runs.report import new_figure
from agentrl_lab.runs.statistics import rate_interval
from agentrl_lab.utils.files import replacing, write_json

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class CrossPlay:
    """Attributes:
    sides: the side that the rows play, and the side that the columns play.
    cells: the row player's win rate, with a draw as half a win, and the number of games.
    """

    sides: list[str]
    players: list[str]
    cells: list[list[tuple[float, int]]]

    @property
    def rates(self) -> list[list[float]]:
        return [[rate for rate, _ in row] for row in self.cells]

    def __str__(self) -> str:
        rows_worst, columns_worst = worst_cases(self.rates)
        table = [["", *self.players, "worst case"]]
        for player, row, worst in zip(self.players, self.cells, rows_worst, strict=True):
            cells = [f"{100 * rate:.1f} ({_interval(rate, games)})" for rate, games in row]
            table.append([player, *cells, f"{100 * worst:.1f}"])
        table.append([f"worst as {self.sides[1]}", *(f"{100 * w:.1f}" for w in columns_worst), ""])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        counts = [games for row in self.cells for _, games in row]
        games = " to ".join(map(str, sorted({min(counts), max(counts)})))
        heading = (
            f"Wins of the row, as {self.sides[0]}, against the column, as {self.sides[1]}.\n"
            f"In percent of {games} games, with 95% intervals."
        )
        return "\n".join([heading, *lines])

    def plot(self, axes: "Axes") -> None:
        axes.imshow(self.rates, cmap="RdBu_r", vmin=0, vmax=1, aspect="auto")
        for y, row in enumerate(self.cells):
            for x, (rate, games) in enumerate(row):
                colour = "white" if abs(rate - 0.5) > 0.3 else "black"
                axes.text(x, y, f"{rate:.0%}", ha="center", va="bottom", color=colour)
                bounds = _interval(rate, games)
                axes.text(x, y + 0.08, bounds, ha="center", va="top", color=colour, size=7)
        places, literal = range(len(self.players)), {"parse_math": False}
        axes.set_xticks(places, self.players, rotation=20, ha="right", **literal)
        axes.set_yticks(places, self.players, **literal)
        axes.set_xlabel(f"plays {self.sides[1]}", parse_math=False)
        axes.set_ylabel(f"plays {self.sides[0]}", parse_math=False)
        axes.set_title("Wins of the row player, with 95% intervals")
        axes.grid(visible=False)

    def write(self, folder: Path) -> Path:
        """Write `cross_play.json`, which `CrossPlay(**json)` reads. Returns the plot's path."""
        write_json(folder / "cross_play.json", asdict(self))
        count = len(self.players)
        figure = new_figure(3 + 0.8 * count, 1.8 + 0.55 * count, layout="constrained")
        self.plot(figure.subplots())
        with replacing(path := folder / "cross_play.png") as file:
            figure.savefig(file, format="png", dpi=120)
        return path


def _interval(rate: float, games: int) -> str:
    low, high = rate_interval(rate, games)
    return f"{100 * low:.0f} to {100 * high:.0f}"
