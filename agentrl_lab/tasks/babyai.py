"""BabyAI (Chevalier-Boisvert et al., 2019): walk to a named object, in Farama's `minigrid`.

Each turn is a new context. Its text is made from minigrid's own picture of what is in view, so it
says nothing that the agent cannot see. An episode pays 1 once the agent faces the object.
"""

import contextlib
import io
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from agentrl_lab.data.registry import register_data
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs import EnvSettings, MakeEnv, register_env
from agentrl_lab.envs.protocol import Reply, Turn
from agentrl_lab.envs.single_turn import SEAT, opening_messages
from agentrl_lab.errors import UserError
from agentrl_lab.minimal.counts import COUNTS

MOVES = ("left", "right", "forward")  # in the order of minigrid's actions
# Each level's size with its walls, its objects, and the moves that are allowed.
LEVELS = {
    "GoToLocalS6N2": (6, 2, 8),
    "GoToLocalS6N4": (6, 4, 8),
    "GoToLocalS7N5": (7, 5, 10),
    "GoToLocal": (8, 8, 12),
}
FIRST_SEED = {"test": 0, "dev": 100_000, "train": 200_000}


class BabyAI:
    def __init__(self, task: Task, system_prompt: str = "") -> None:
        from minigrid.envs.babyai import GoToLocal

        size, n_objects, self.moves_left = level_of(task)
        self.system_prompt, self.seed = system_prompt, task.info["seed"]
        self.world = GoToLocal(room_size=size, num_dists=n_objects)

    def reset(self) -> Turn:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints each layout that it rejects
            self.view, _ = self.world.reset(seed=self.seed)
        return self._ask({"accuracy": 0.0})

    def step(self, replies: Mapping[str, Reply]) -> Turn:
        """A reply that is no move only wastes the turn."""
        move, self.moves_left = replies[SEAT].text.strip().lower(), self.moves_left - 1
        if move in MOVES:
            self.view, reward, *_ = self.world.step(MOVES.index(move))
            if reward:
                return Turn(reward=1.0, scores={"accuracy": 1.0})
        return self._ask({}) if self.moves_left else Turn()

    def _ask(self, scores: dict[str, float]) -> Turn:
        # With the mission first, the model reads each object knowing what it is looking for.
        text = f"{self.view['mission']}\n{describe(self.view['image'])}"
        messages = opening_messages(Task(text, ""), self.system_prompt)
        return Turn({SEAT: messages}, scores=scores, choices={SEAT: MOVES}, new_context=[SEAT])


def describe(image: Any) -> str:
    """A line for each object in view, the nearest first, such as `red ball forward two left one`.

    `image` is (7, 7, 3): each cell's kind, colour and state. The agent is at (3, 6), and looks up.
    """
    from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT

    seen = []
    for column, cells in enumerate(image.tolist()):
        for row, (kind, colour, _) in enumerate(cells):
            forward, right, name = 6 - row, column - 3, IDX_TO_OBJECT[kind]
            if name in ("ball", "box", "key"):
                seen.append((forward, right, f"{IDX_TO_COLOR[colour]} {name}"))
            elif name == "wall" and (forward, right) == (1, 0):
                seen.append((forward, right, name))
    lines = []
    for forward, right, name in sorted(seen, key=lambda at: (at[0] + abs(at[1]), abs(at[1]))):
        ways = {"forward": forward, "left": -right, "right": right}
        lines.append(" ".join([name, *(f"{way} {COUNTS[n]}" for way, n in ways.items() if n > 0)]))
    return "\n".join(lines) or "nothing"


def level_of(task: Task) -> tuple[int, int, int]:
    level, seed = task.info.get("level"), task.info.get("seed")
    if not (isinstance(level, str) and level in LEVELS and isinstance(seed, int) and seed >= 0):
        raise UserError(
            f"{task.source} needs a whole number in `seed`, and a `level` from "
            f"{', '.join(LEVELS)}. Or use data.train=babyai."
        )
    return LEVELS[level]


def rooms(levels: Sequence[str], held_out_part: str, count: int, held_out: bool) -> list[Task]:
    """Training takes the levels in turn. Held-out rooms are all of the last one."""
    first, tasks = FIRST_SEED[held_out_part if held_out else "train"], []
    for seed in range(first, first + count):
        level = levels[-1 if held_out else seed % len(levels)]
        info = {"level": level, "seed": seed, "objects": LEVELS[level][1]}
        tasks.append(Task(name := f"{level}, room {seed}", "", name, info=info))
    return tasks


def babyai_envs(config: EnvSettings) -> MakeEnv:
    return lambda task: BabyAI(task, config.system_prompt)


for _name, _levels in ("babyai", [*LEVELS][:1]), ("babyai-local", [*LEVELS][1:]):
    register_data(_name, partial(rooms, _levels, "test"))
    register_data(f"{_name}-dev", partial(rooms, _levels, "dev"))
register_env(
    "babyai",
    babyai_envs,
    metric="accuracy",
    reads=("system_prompt",),
    scores=("accuracy",),
    check_row=level_of,
)
