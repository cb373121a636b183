"""The tools of an MCP server: `mcp:COMMAND` starts one, and `mcp:http://…` joins a running one."""

import asyncio
import functools
import json
import os
import shlex
from concurrent.futures import Future
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.tools.definition import Tool
from agentrl_lab.utils.event_loop import from_background, in_background
from agentrl_lab.utils.plugins import import_extra

MCP = "mcp:"
SECONDS_TO_START = 60
_connections: list[Future[None]] = []  # a task that nothing refers to would be collected


class RemoteTool(Tool):
    """The server checks the arguments itself."""

    def __init__(self, client: Any, listed: Any) -> None:
        self.name, self._client, self.function = listed.name, client, self._call
        described = {"name": listed.name, "description": listed.description or ""}
        self.schema = {
            "type": "function",
            "function": described | {"parameters": listed.input_schema},
        }

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    async def _call(self, /, **arguments: Any) -> str:
        result = await from_background(self._client.call_tool(self.name, arguments))
        texts = [part.text for part in result.content if part.type == "text"]
        text = "\n".join(texts) or json.dumps(result.structured_content, ensure_ascii=False)
        return f"Error: {text}" if result.is_error and not text.startswith("Error") else text


@functools.cache
def mcp_tools(name: str) -> list[Tool]:
    """All episodes share the connection, which lasts as long as this process."""
    mcp, target = import_extra("mcp", "mcp"), name.removeprefix(MCP).strip()
    tools: Future[list[Tool]] = Future()

    async def stay_connected() -> None:
        try:
            server: Any = target
            if not target.startswith(("http://", "https://")):
                command, *arguments = shlex.split(target, posix=os.name != "nt")
                server = mcp.StdioServerParameters(command=command, args=arguments)
            async with mcp.Client(server) as client:
                pages = [await client.list_tools()]
                while pages[-1].next_cursor:
                    pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
                tools.set_result([RemoteTool(client, t) for page in pages for t in page.tools])
                await asyncio.Event().wait()
        except Exception as error:
            if not tools.done():
                tools.set_exception(error)

    connection = in_background(stay_connected())
    try:
        found = tools.result(SECONDS_TO_START)
    except Exception as error:
        connection.cancel()
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise UserError(f"Cannot reach {name}: {type(cause).__name__}: {cause}") from error
    _connections.append(connection)
    return found
