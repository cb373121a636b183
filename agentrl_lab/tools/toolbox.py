"""Run a model's tool calls. Whatever goes wrong becomes text that the model can react to."""

import asyncio
import copy
import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field, ValidationError

from agentrl_lab.errors import UserError, suggest
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.mcp import ServerLost
from agentrl_lab.tools.registry import find_tools, tool_sources, tools_of
from agentrl_lab.utils.event_loop import in_thread, settled
from agentrl_lab.utils.objects import Tools
from agentrl_lab.utils.settings import Settings, listed

FAILURES = ("malformed", "unknown", "arguments", "failed", "timeout", "oversized", "too_many")
EXAMPLE = ToolCall("tool", {"argument": "value"})


class ToolSettings(Settings):
    use: Tools = "calculator"
    """For `env=tools`: `calculator`, `python`, the name of your own `@tool`, a Python file of
    them, `mcp:` and a server's command or address, or several of these with commas between. `none`
    offers no tool. From Python, a list of tools."""
    disabled: str = ""
    """For an ablation: tools that are offered but always fail, with commas between."""
    variables: str = ""
    """The environment variables that an `mcp:` command is given, such as its key: their names,
    with commas between."""
    timeout: float = Field(default=10.0, gt=0)
    """Seconds that a call may run."""
    max_chars: int = Field(default=2000, ge=1)
    """A longer result is cut to this length, and says so."""
    max_calls: int = Field(default=8, ge=1)
    """The most calls that one reply may make."""
    concurrency: int = Field(default=8, ge=1)
    """Calls that may run at once, over all episodes. Use 1 for a tool that is not thread-safe."""


@dataclass(frozen=True)
class Observation:
    """What the model is told of one call, and the kind of failure, if it was one."""

    text: str
    failure: str | None = None


class Toolbox:
    """Some tools and the limits on their use. All of a run's episodes share one.

    It takes tools, plain functions and classes. A class's tools work only in `with_state`'s copy.
    """

    def __init__(self, tools: Sequence[Any], limits: ToolSettings | None = None) -> None:
        variables = listed(limits.variables) if limits and limits.variables else []
        found = [each for given in tools for each in find_tools(given, variables)]
        self.classes = [each for each in found if isinstance(each, type)]
        tools = [t for each in found for t in (tools_of(each) if each in self.classes else [each])]
        self.tools, self.limits = {tool.name: tool for tool in tools}, limits or ToolSettings()
        if twins := [tool.name for tool in tools if self.tools[tool.name] is not tool]:
            raise UserError(f"Two tools are called {twins[0]}.")
        self._disabled = listed(self.limits.disabled) if self.limits.disabled else []
        for name in self._disabled:
            if name not in self.tools:
                raise UserError(
                    f"tools.disabled: there is no '{name}'. {suggest(name, self.tools)}"
                )
        self.instances: dict[str, Any] = {}
        self._offered: list[dict[str, Any]] = []
        self.in_order = bool(self.classes)  # a call may depend on the state that earlier ones left
        self.uses_threads = True  # without one, nothing can interrupt a plain function
        self._slots = asyncio.Semaphore(self.limits.concurrency)

    @classmethod
    def load(cls, settings: ToolSettings) -> "Toolbox":
        return cls(tool_sources(settings.use), settings)

    def with_state(self, task: object) -> "Toolbox":
        """A toolbox for one episode, with a new instance of each class. It shares the limits."""
        own = copy.copy(self)
        own.tools, own.instances = dict(self.tools), {}
        for kind in self.classes:
            instance = kind(task) if inspect.signature(kind).parameters else kind()
            own.instances[kind.__name__] = instance
            own.tools |= {tool.name: tool.__get__(instance) for tool in tools_of(kind)}
        return own

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return self._offered or [tool.schema for tool in self.tools.values()]

    @property
    def names(self) -> list[str]:
        return [schema["function"]["name"] for schema in self.schemas]

    def offering(self, schemas: list[dict[str, Any]]) -> "Toolbox":
        """One that offers a row's own tools. Those that it has under the same names can run."""
        own = copy.copy(self)
        own._offered = schemas
        return own

    def can_run(self, calls: Sequence[ToolCall | None]) -> bool:
        return all(call and call.name in self.tools and call.name in self.names for call in calls)

    async def run(self, calls: Sequence[ToolCall | None]) -> list[Observation]:
        """An observation for each of one reply's calls, in order."""
        most = self.limits.max_calls
        if self.in_order:
            observations = [await self._observe(call) for call in calls[:most]]
        else:
            observations = await asyncio.gather(*map(self._observe, calls[:most]))
        refused = Observation(f"Error: not run. A reply may make {most} calls.", "too_many")
        return [*map(self._shorten, observations), *[refused] * len(calls[most:])]

    async def _observe(self, call: ToolCall | None) -> Observation:
        if call is None:
            return Observation(f"Error: malformed call. Write {EXAMPLE}", "malformed")
        if call.name not in self.names:
            offered = ", ".join(self.names) or "none"
            return Observation(f"Error: no tool {call.name!r:.40}. Tools: {offered}.", "unknown")
        if call.name in self._disabled or call.name not in self.tools:
            return Observation(f"Error: {call.name} is not available.", "failed")
        try:
            arguments = self.tools[call.name].checked(call.arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
            return Observation(f"Error: {' '.join(faults)}", "arguments")
        tool = self.tools[call.name]
        async with self._slots:
            # The clock starts here, so that waiting for a slot does not count against a call.
            try:
                async with asyncio.timeout(None if tool.limits_itself else self.limits.timeout):
                    return await _call(tool.function, arguments, self.uses_threads)
            except TimeoutError:
                return Observation(f"Error: no result after {self.limits.timeout:g} s.", "timeout")

    def _shorten(self, observation: Observation) -> Observation:
        # Half a character, which JSON can spell, would stop the tokenizer.
        text, most = observation.text.encode(errors="replace").decode(), self.limits.max_chars
        if len(text) <= most:
            return Observation(text, observation.failure)
        cut = f"{text[:most]}\n[Cut to the first {most} of {len(text)} characters.]"
        return Observation(cut, observation.failure or "oversized")


async def _call(function: Any, arguments: dict[str, Any], uses_thread: bool) -> Observation:
    try:
        if inspect.iscoroutinefunction(function) or not uses_thread:
            result = await settled(function(**arguments))
        else:
            result = await settled(await in_thread(lambda: function(**arguments)))
        if not isinstance(result, str):
            result = json.dumps(result, ensure_ascii=False, default=str)
    except ServerLost:
        raise
    except (Exception, SystemExit) as error:
        return Observation(f"Error: {type(error).__name__}: {error}", "failed")
    return Observation(result, "failed" if result.startswith("Error") else None)
