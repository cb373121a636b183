"""From the names in `tools.use` to tools, and to classes whose methods are tools."""

import inspect
from collections.abc import Sequence
from typing import Any

from agentrl_lab.errors import UserError, suggest
from agentrl_lab.tools.definition import Tool, defined
from agentrl_lab.tools.mcp import MCP, mcp_tools
from agentrl_lab.utils.plugins import is_users_code, load_module
from agentrl_lab.utils.settings import listed


def tool_sources(use: str | list[Any]) -> list[Any]:
    """The names, files and objects in `tools.use`."""
    return use if isinstance(use, list) else [] if use == "none" else listed(use)


def tools_of(kind: type) -> list[Tool]:
    """The methods that are marked `@tool`, in the order of their definition."""
    members = {name: m for base in reversed(kind.__mro__) for name, m in vars(base).items()}
    return [member for member in members.values() if isinstance(member, Tool)]


def find_tools(name: Any, variables: Sequence[str] = ()) -> list[Any]:
    """Tools, and classes that have some."""
    if inspect.isclass(name) and not tools_of(name):
        raise UserError(f"The class {name.__name__} has no method marked @tool.")
    if inspect.isroutine(name) or _offers_tools(name):
        return [name if _offers_tools(name) else Tool(name)]
    if not isinstance(name, str):
        raise UserError(f"tools.use takes functions, tools and classes, not {name!r:.60}.")
    if name in defined:
        return [defined[name]]
    if name.startswith(MCP):
        return mcp_tools(name, *variables)
    if not is_users_code(name):
        raise UserError(f"tools.use: '{name}' is no tool or Python file. {suggest(name, defined)}")
    if not (found := list(filter(_offers_tools, vars(load_module(name)).values()))):
        raise UserError(f"{name} has no function marked @tool.")
    return found


def _offers_tools(value: Any) -> bool:
    return isinstance(value, Tool) or (inspect.isclass(value) and bool(tools_of(value)))
