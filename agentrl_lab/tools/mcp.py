"""The tools of an MCP server: `mcp:COMMAND` starts one, and `mcp:http://…` joins a running one."""

import asyncio
import functools
import json
import os
import shlex
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.tools.definition import Tool
from agentrl_lab.utils.event_loop import from_background, in_background
from agentrl_lab.utils.log import log
from agentrl_lab.utils.plugins import import_extra

MCP = "mcp:"
SECONDS_TO_START = 60
CLOSED = -32000  # the error code for a connection that has ended
MOST_RESTARTS = 3  # with no answer between them


class ServerLost(UserError):
    """It stops the run. Otherwise the model would learn that calling tools never pays."""


class Connection:
    """Shared by all episodes, until this process ends. It lives on the background loop."""

    def __init__(self, name: str, variables: Sequence[str]) -> None:
        if unset := [variable for variable in variables if variable not in os.environ]:
            raise UserError(f"tools.variables names {unset[0]}, which is not set.")
        self.name, self.variables, self.restarts = name, variables, 0
        self.mcp = import_extra("mcp", "mcp")
        self._open()

    def _open(self) -> None:
        self.opened: Future[tuple[Any, list[Any]]] = Future()  # a client, and its tools
        self.opened.set_running_or_notify_cancel()  # so that no waiter's time limit cancels it
        self._staying = in_background(self._stay_connected(self.opened))

    async def _stay_connected(self, opened: "Future[tuple[Any, list[Any]]]") -> None:
        try:
            async with asyncio.timeout(SECONDS_TO_START) as start, self._client() as client:
                pages = [await client.list_tools()]
                while pages[-1].next_cursor:
                    pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
                start.reschedule(None)
                opened.set_result((client, [tool for page in pages for tool in page.tools]))
                await asyncio.Event().wait()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            if not opened.done():
                why = f"{type(cause).__name__}: {cause}"
                opened.set_exception(ServerLost(f"Cannot reach {self.name}: {why}"))

    def _client(self) -> Any:
        if (target := self.name.removeprefix(MCP).strip()).startswith(("http://", "https://")):
            return self.mcp.Client(target)
        command, *arguments = shlex.split(target, posix=os.name != "nt")
        given = {name: os.environ[name] for name in self.variables}
        return self.mcp.Client(
            self.mcp.StdioServerParameters(command=command, args=arguments, env=given)
        )

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        """If the server has gone, start it again and repeat the call once."""
        for is_repeat in False, True:
            client, _ = await asyncio.wrap_future(opened := self.opened)
            try:
                result = await client.call_tool(tool, arguments)
            except Exception as error:
                if getattr(error, "code", CLOSED) != CLOSED:
                    raise  # the server's own refusal
                if opened is self.opened:
                    self._restart(error)
                if is_repeat:
                    raise
            else:
                self.restarts = 0
                return result

    def _restart(self, error: Exception) -> None:
        if self.restarts == MOST_RESTARTS:
            raise ServerLost(f"{self.name} keeps failing: {type(error).__name__}: {error}")
        self.restarts += 1
        log.warning(f"the connection to {self.name} was lost. Connecting again.")
        self._staying.cancel()
        self._open()


class RemoteTool(Tool):
    """The server checks the arguments itself."""

    def __init__(self, connection: Connection, listed: Any) -> None:
        self.name, self._connection, self.function = listed.name, connection, self._call
        described = {"name": listed.name, "description": listed.description or ""}
        self.schema = {
            "type": "function",
            "function": described | {"parameters": listed.input_schema},
        }

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    async def _call(self, /, **arguments: Any) -> str:
        result = await from_background(self._connection.call(self.name, arguments))
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        return f"Error: {text}" if result.is_error and not text.startswith("Error") else text


def _as_text(part: Any) -> str:
    """A text or an embedded document is read. Anything else, such as a picture, is only named."""
    content = getattr(part, "resource", part)
    return str(getattr(content, "text", f"[{getattr(content, 'uri', part.type)}]"))


@functools.cache
def mcp_tools(name: str, *variables: str) -> list[Tool]:
    connection = Connection(name, variables)
    return [RemoteTool(connection, tool) for tool in connection.opened.result()[1]]
