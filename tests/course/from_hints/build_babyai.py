"""BabyAI as a text environment: walk up to a named object, and face it, in at most 8 moves.

The goal is an environment in which any policy that reads text can play many rooms at once.
A move is 0 (turn left), 1 (turn right) or 2 (step forward), as in minigrid.

This build is from notebooks/v0_7_2_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_7 -k build_babyai
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

from collections.abc import Callable
from typing import Any

import torch
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT
from minigrid.envs.babyai import GoToLocal
from torch import Tensor

from agentrl_lab.minimal.counts import COUNTS  # ["zero", "one", ... "six"]

Policy = Callable[[list[str]], Tensor]  # from texts to the moves' probabilities, (texts, 3)
Episode = tuple[list[str], list[int], float]  # the text before each move, the moves, the reward


def view_text(view: dict[str, Any]) -> str:
    """Stage 1. `view["mission"]`, then a line for each thing in view, or the line `nothing`.

    `view["image"][column][row]` is a cell's (kind, colour, state), in 7 columns and 7 rows. The
    agent is in column 3 of row 6, and faces row 0. A ball, box or key gets a line such as `red ball
    forward two left one`, which leaves out a distance of 0. A wall gets a line only if it is
    directly in front: `wall forward one`. The nearest thing, by the sum of both distances, comes
    first. In a tie, the smaller sideways distance comes first, and then left before right.
    """
    things = []
    for column in range(7):
        for row in range(7):
            kind, colour, _ = view["image"][column][row]
            kind, forward, side = IDX_TO_OBJECT[int(kind)], 6 - row, column - 3
            if (forward, side) == (0, 0):
                continue
            if kind in ("ball", "box", "key"):
                words = [IDX_TO_COLOR[int(colour)], kind]
            elif kind == "wall" and (forward, side) == (1, 0):
                words = ["wall"]
            else:
                continue
            if forward:
                words += ["forward", COUNTS[forward]]
            if side:
                words += ["left" if side < 0 else "right", COUNTS[abs(side)]]
            things.append((forward + abs(side), abs(side), side, " ".join(words)))
    lines = [thing[-1] for thing in sorted(things)] or ["nothing"]
    return "\n".join([view["mission"], *lines])


def open_room(seed: int) -> tuple[Any, str]:
    """Stage 2. Return a new `GoToLocal` room, reset with this seed, and its first text.

    It has `room_size=6`, `num_dists=2` and `max_steps=8`.
    """
    room = GoToLocal(room_size=6, num_dists=2, max_steps=8)
    view, _ = room.reset(seed=seed)
    return room, view_text(view)


def take_move(room: Any, move: int) -> tuple[str, float, bool]:
    """Stage 3. Make the move. Return the next text, the reward, and whether the episode is over.

    The reward is exactly 1 at the goal, and otherwise 0. minigrid's own is smaller for a late win.
    """
    view, reward, terminated, truncated, _ = room.step(move)
    return view_text(view), float(reward > 0), bool(terminated or truncated)


def play_rooms(policy: Policy, seeds: list[int]) -> list[Episode]:
    """Stage 4. Play an episode for each seed, in order. A seed may be given several times.

    The policy is slow. Call it at most once in each turn, for all the rooms that are still in play,
    and never give it a text twice. Each episode samples its own move from the probabilities.
    """
    opened = [open_room(seed) for seed in seeds]
    present = {i: text for i, (_, text) in enumerate(opened)}
    texts, moves, rewards = [[] for _ in seeds], [[] for _ in seeds], [0.0] * len(seeds)
    known = {}
    while present:
        new = [text for text in dict.fromkeys(present.values()) if text not in known]
        if new:
            known.update(zip(new, policy(new), strict=True))
        for i, text in list(present.items()):
            move = int(torch.multinomial(known[text], 1))
            texts[i].append(text)
            moves[i].append(move)
            present[i], rewards[i], over = take_move(opened[i][0], move)
            if over:
                del present[i]
    return list(zip(texts, moves, rewards, strict=True))
