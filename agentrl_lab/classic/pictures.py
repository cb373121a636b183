"""Pictures of values, policies and agents at play."""

import os
from collections.abc import Sequence

import gymnasium as gym
import numpy as np
import torch
from matplotlib.axes import Axes

from agentrl_lab.classic.agent import Agent
from agentrl_lab.classic.gridworld import MOVES, GridWorld

CELL_NAMES = {"G": "goal\n+1", "X": "pit\n-1", "#": "", "S": "start", ".": ""}


def draw_grid(
    axes: Axes,
    world: GridWorld,
    values: np.ndarray | None = None,
    policy: np.ndarray | None = None,
    title: str = "",
) -> None:
    """Draw the grid, shaded by `values` (states,) and with an arrow for each action in `policy`."""
    shades = np.zeros(len(world.cells)) if values is None else np.array(values, dtype=float)
    for state, cell in enumerate(world.cells):
        shades[state] = {"G": 1.0, "X": -1.0, "#": np.nan}.get(cell, shades[state])
    axes.set_facecolor("0.35")  # shows through the walls
    axes.imshow(shades.reshape(world.shape), cmap="RdBu", vmin=-1.6, vmax=1.6)
    for state, cell in enumerate(world.cells):
        row, column = divmod(state, world.shape[1])
        if values is None or not world.walkable[state]:
            axes.text(column, row, CELL_NAMES[cell], ha="center", va="center")
            continue
        axes.text(column, row + 0.3, f"{values[state]:.2f}", ha="center", va="center", size=9)
        if policy is not None:
            down, right = 0.2 * np.array(MOVES[policy[state]])
            head, tail = (column + right, row - 0.12 + down), (column - right, row - 0.12 - down)
            axes.annotate("", head, tail, arrowprops={"arrowstyle": "-|>", "color": "black"})
    axes.set_xticks(np.arange(world.shape[1]) - 0.5, [])
    axes.set_yticks(np.arange(world.shape[0]) - 0.5, [])
    axes.tick_params(length=0)
    axes.set_title(title)


def draw_film(frames: Sequence[Axes], agent: Agent, env_id: str) -> None:
    """Play one episode, and draw evenly spaced moments of it, one on each of `frames`."""
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(driver, "dummy")  # pygame would look for a screen and speakers
    env = gym.make(env_id, render_mode="rgb_array")
    observation, _ = env.reset(seed=0)
    actions, done = [], False
    while not done:
        actions.append(int(agent.policy(torch.as_tensor(observation)).mode))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        done = terminated or truncated

    # Drawing is slow, so replay the same actions and draw only the moments that are wanted.
    moments = np.linspace(1, len(actions), len(frames)).round()
    env.reset(seed=0)
    for step, action in enumerate(actions, start=1):
        env.step(action)
        for index in np.flatnonzero(moments == step).tolist():
            frames[index].imshow(np.asarray(env.render()))
            frames[index].set(title=f"step {step}")
            frames[index].axis("off")
    env.close()
