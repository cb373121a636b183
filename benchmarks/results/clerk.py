"""The capstone's two rewards, each beside its controls. The experiment is the lesson's own code."""

import runpy
from pathlib import Path
from typing import Any

import jupytext
import matplotlib

from benchmarks.results.study import EachSeed, Study, Table

LESSON = Path("notebooks/src/v1_0_1_capstone.py")
ROWS = {"Careless": "careless_rows", "Right": "right_rows", "Right, RL": "changed_rows"}


def clerk_rewards(study: Study) -> Table:
    code = [cell.source for cell in jupytext.read(LESSON).cells if cell.cell_type == "code"]
    return {
        f"{reward}: {method}": {
            name.capitalize(): EachSeed([figures[name] for figures in seeds], ".2f")
            for name in ("satisfaction", "accuracy", "questions")
        }
        for reward, rows in study.once("clerk-rewards", code, _run_lesson).items()
        for method, seeds in rows.items()
    }


def _run_lesson() -> dict[str, Any]:
    matplotlib.use("agg")  # or showing a plot would wait for its window to close
    variables = runpy.run_path(str(LESSON))
    return {reward: variables[name] for reward, name in ROWS.items()}
