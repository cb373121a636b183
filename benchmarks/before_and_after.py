"""Draw the README's picture from BabyAI's stored ladder: a test room, and RL beside its controls.

python benchmarks/before_and_after.py docs/ladders/babyai.json docs/before-and-after.png
"""

import json
import sys
from pathlib import Path
from statistics import fmean

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from agentrl_lab.course.ladders.babyai import SEEDS, held_out_rooms
from agentrl_lab.course.plots import panels, use_course_style
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.tasks.babyai import MOVES, BabyAI

BARS = {
    "untrained, sampled": ["untrained, sampled"],
    "best fixed moves": ["blind"],
    "rejection sampling": [f"a second round, seed {seed}" for seed in SEEDS],
    "RL": [f"RL, seed {seed}" for seed in SEEDS],
}


def draw_room(axes: Axes, transcripts: list[Row]) -> None:
    """The longest of the stored walks, which are those of the first test rooms."""
    walks = [[text for role, text in t["messages"] if role == "assistant"] for t in transcripts]
    moves, task = max(zip(walks, held_out_rooms("babyai"), strict=False), key=lambda w: len(w[0]))
    (env := BabyAI(task)).reset()
    world, size = env.world, env.world.width
    axes.imshow(world.get_frame(highlight=False), extent=(-0.5, size - 0.5, size - 0.5, -0.5))
    path = [world.agent_pos]
    for move in moves:
        world.step(MOVES.index(move))
        path.append(world.agent_pos)
    axes.plot(*np.array(path).T, color="white", marker="o", linestyle=":")
    axes.set(
        title=f'"{world.mission}"', xlabel=f"after RL: {' '.join(moves)}", xticks=[], yticks=[]
    )


def draw_scores(axes: Axes, rungs: Row) -> None:
    for label, names in BARS.items():
        scores = [100 * fmean(rungs[name]["scores"]["accuracy"]) for name in names]
        axes.barh(label, fmean(scores), color="C0" if label == "RL" else "0.75")
        axes.plot(scores, [label] * len(scores), "k|")
        axes.text(max(scores) + 2, label, f"{fmean(scores):.1f}", va="center")
    axes.set(title="RL beats every control", xlabel="% of 200 unseen rooms solved", xlim=(0, 115))
    axes.invert_yaxis()


if __name__ == "__main__":
    use_course_style()
    results = json.loads(Path(sys.argv[1]).read_bytes())
    room, scores = panels(2, width=4.8, height=3.2)
    draw_room(room, results["rungs"]["RL, seed 0"]["transcripts"])
    draw_scores(scores, results["rungs"])
    plt.savefig(sys.argv[2], dpi=100)
