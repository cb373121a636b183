"""The HTTP server. It listens on this machine only, and gives errors in OpenAI's shape."""

import json
import socket
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Mount, Route

from agentrl_lab.api.chat import ChatRequest, Progress, Response
from agentrl_lab.errors import UserError
from agentrl_lab.utils.event_loop import in_background

HOST = "127.0.0.1"
LARGEST_REQUEST = 4 * 2**20  # bytes
NO_RESPONSES = (
    "Only chat completions are served. With the OpenAI Agents SDK, call "
    'set_default_openai_api("chat_completions").'
)

# Called with the key in the address, or "", and the request. It raises UserError to refuse.
Writer = Callable[[str, ChatRequest], AsyncGenerator[Progress, None]]


class Server:
    """Serves `/v1` and `/KEY/v1` from the background loop. Port 0 takes any free one."""

    def __init__(self, write: Writer, name: str, port: int = 0) -> None:
        self.write, self.name = write, name
        try:
            listener = socket.create_server((HOST, port), backlog=1024)
        except OSError as error:
            raise UserError(f"Cannot listen on port {port}: {error.strerror}.") from error
        # Otherwise each response waits 40 ms for the client to acknowledge its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"http://{HOST}:{listener.getsockname()[1]}"
        routes = [
            Route("/chat/completions", self._complete, methods=["POST"]),
            Route("/models", self._models),
        ]
        app = Starlette(
            routes=[Mount("/v1", routes=routes), Mount("/{key}/v1", routes=routes)],
            exception_handlers={HTTPException: _refusal, Exception: _failure},
        )
        config = uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._serving = in_background(self._server.serve([listener]))

    def wait(self) -> None:
        while not self._serving.done():
            time.sleep(0.2)  # unlike waiting on a lock, Ctrl+C interrupts this on every system
        self._serving.result()

    def close(self) -> None:
        self._server.should_exit = True
        self._serving.result()

    async def _models(self, http: Request) -> JSONResponse:
        _check_host(http)
        model = {"id": self.name, "object": "model", "created": 0, "owned_by": "agentrl-lab"}
        return JSONResponse({"object": "list", "data": [model]})

    async def _complete(self, http: Request) -> JSONResponse | StreamingResponse:
        _check_host(http)
        request = await _read(http)
        response, replies = Response(request), self.write(http.path_params.get("key", ""), request)
        try:
            reply = await anext(replies)  # a refusal comes first, while a status can still be set
        except UserError as error:
            raise HTTPException(400, str(error)) from error
        if request.stream:
            return StreamingResponse(
                _events(response, reply, replies), media_type="text/event-stream"
            )
        async with aclosing(replies):
            while not (reply.finish or await http.is_disconnected()):
                reply = await anext(replies)
        return JSONResponse(response.whole(reply))


async def _events(
    response: Response, reply: Progress, later: AsyncGenerator[Progress, None]
) -> AsyncIterator[str]:
    async with aclosing(later):
        while True:
            for chunk in response.chunks(reply):
                yield f"data: {json.dumps(chunk)}\n\n"
            if reply.finish:
                break
            reply = await anext(later)
    yield "data: [DONE]\n\n"


def _check_host(http: Request) -> None:
    """A web page can make a browser call this machine, but only under the page's own host name."""
    if http.url.hostname not in (HOST, "localhost"):
        raise HTTPException(403, f"Call this server as {HOST} or localhost.")


async def _read(http: Request) -> ChatRequest:
    if not http.headers.get("content-type", "").lower().startswith("application/json"):
        raise HTTPException(415, "Send the header Content-Type: application/json.")
    body = bytearray()
    try:
        async for piece in http.stream():
            if len(body := body + piece) > LARGEST_REQUEST:
                raise HTTPException(413, f"A request may have {LARGEST_REQUEST} bytes at most.")
        return ChatRequest.model_validate_json(body)
    except ClientDisconnect as error:
        raise HTTPException(400, "The request was cut short.") from error
    except ValidationError as error:
        first = error.errors()[0]
        where, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise HTTPException(400, f"{where or 'The body'}: {cause}") from error


async def _refusal(http: Request, error: Any) -> JSONResponse:
    message = NO_RESPONSES if error.status_code == 404 else error.detail
    return _error(error.status_code, "invalid_request_error", message)


async def _failure(http: Request, error: Exception) -> JSONResponse:
    return _error(500, "server_error", f"{type(error).__name__}: {error}")


def _error(status: int, kind: str, message: str) -> JSONResponse:
    message = message.encode(errors="replace").decode()
    fields = {"message": message, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": fields}, status)
