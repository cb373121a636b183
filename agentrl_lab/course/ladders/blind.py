"""A control for BabyAI: the best policy that ignores the view, which is a fixed list of moves."""

from collections.abc import Sequence

import numpy as np

from agentrl_lab.data.tasks import Task
from agentrl_lab.tasks.babyai import MOVES, BabyAI, level_of

ARRIVED, START = 0, 1
BEAM = 3**8  # so the search over eight moves leaves none out


def best_moves(tasks: Sequence[Task]) -> list[int]:
    """The moves that reach the goal in most of these rooms, by a beam search."""
    tables, rooms = _tables(tasks), np.arange(len(tasks))
    plans: list[list[int]] = [[]]
    states = np.full((1, len(tasks)), START)  # (plans, rooms)
    for _ in range(level_of(tasks[0])[2]):
        plans = [[*plan, move] for move in range(len(MOVES)) for plan in plans]
        states = np.concatenate([tables[rooms, states, move] for move in range(len(MOVES))])
        best = (states != ARRIVED).sum(axis=1).argsort(kind="stable")[:BEAM]
        plans, states = [plans[number] for number in best], states[best]
    return plans[0]


def _tables(tasks: Sequence[Task]) -> np.ndarray:
    """(rooms, states, moves): the state that each move leads to."""
    size = level_of(tasks[0])[0]
    tables = np.full((len(tasks), 1 + 4 * size**2, len(MOVES)), ARRIVED, dtype=np.int16)
    for table, task in zip(tables, tasks, strict=True):
        (env := BabyAI(task)).reset()
        world = env.world
        poses = [(tuple(world.agent_pos), world.agent_dir)]
        for state, pose in enumerate(poses, start=START):  # it grows as new poses are found
            for move in range(len(MOVES)):
                (world.agent_pos, world.agent_dir), world.step_count = pose, 0
                if not world.step(move)[1]:
                    if (reached := (tuple(world.agent_pos), world.agent_dir)) not in poses:
                        poses.append(reached)
                    table[state, move] = START + poses.index(reached)
    return tables
