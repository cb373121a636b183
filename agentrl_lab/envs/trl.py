"""An `environment_factory` that was written for TRL: its public methods are the tools."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Limit, Reply, Turn
from agentrl_lab.envs.tool_use import ToolEnv
from agentrl_lab.rewards.adapters import original_row
from agentrl_lab.tools.definition import Tool
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.utils.event_loop import settled


def is_trl_factory(factory: Callable[..., Any]) -> bool:
    """Ours takes the task. TRL's takes no argument, and its class needs no `step`."""
    if inspect.isclass(factory) and hasattr(factory, "reset") and not hasattr(factory, "step"):
        return True
    return not inspect.signature(factory).parameters


class TrlEnv:
    """Each episode gets a new instance, where TRL reuses them."""

    def __init__(self, task: Task, environment: Any, limits: ToolSettings) -> None:
        self.task, self.trl_environment, self.limits = task, environment, limits
        if limits.max_chars == ToolSettings().max_chars:  # TRL cuts no result
            self.limits = limits.model_copy(update={"max_chars": sys.maxsize})

    def reset(self) -> Awaitable[Turn]:
        return self._opened(self.trl_environment.reset(**original_row(self.task)))

    async def _opened(self, pending: Any) -> Turn:
        methods = inspect.getmembers(self.trl_environment, inspect.ismethod)
        public = [
            m for name, m in methods if name[0] != "_" and name not in ("reset", "get_reward")
        ]
        toolbox = Toolbox([Tool(method) for method in public], self.limits)
        # As in TRL. A SQLite connection, for one, works only on the thread that opened it.
        toolbox.in_order, toolbox.uses_threads = True, False
        query = self.task.query + (await settled(pending) or "")
        self._inner = ToolEnv(replace(self.task, query=query), toolbox)
        return self._inner.reset()

    async def step(self, replies: Mapping[str, Reply]) -> Turn:
        turn = await self._inner.step(replies)
        return turn if turn.ask else replace(turn, reward=await self._reward())

    async def on_limit(self, limit: Limit) -> Turn:
        return Turn(reward=await self._reward())

    async def _reward(self) -> float:
        get_reward = getattr(self.trl_environment, "get_reward", lambda: 0.0)
        return await settled(get_reward()) or 0.0
