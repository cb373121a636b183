"""The HTTP server. It listens on this machine only, and gives errors in OpenAI's shape."""

import asyncio
import json
import logging
import socket
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

import uvicorn
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from agentrl_lab.api.chat import ChatAnswer, ChatRequest, Progress
from agentrl_lab.api.responses import ResponsesAnswer, as_chat_request
from agentrl_lab.errors import UserError
from agentrl_lab.utils.event_loop import in_background

HOST = "127.0.0.1"
LARGEST_REQUEST = 4 * 2**20  # bytes

# Called with the key in the address, or "", and the request. It raises UserError to refuse.
Writer = Callable[[str, ChatRequest], AsyncGenerator[Progress, None]]


class Server:
    """Serves `/v1` and `/KEY/v1` from the background loop. Port 0 takes any free one."""

    def __init__(self, write: Writer, name: str, port: int = 0, keep_alive: bool = True) -> None:
        self.headers = {} if keep_alive else {"Connection": "close"}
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
            Route("/responses", self._complete, methods=["POST"]),
            Route("/models", self._models),
        ]
        app = Starlette(
            routes=[Mount("/v1", routes=routes), Mount("/{key}/v1", routes=routes)],
            exception_handlers={HTTPException: _refusal, Exception: _failure},
        )
        config = uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1)
        # Clients are told of every failure. uvicorn would add a traceback for each one cut off.
        logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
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

    async def _complete(self, http: Request) -> Response:
        _check_host(http)
        is_chat = http.url.path.endswith("/completions")
        request = await _read(http, ChatRequest.model_validate if is_chat else as_chat_request)
        answer = ChatAnswer(request) if is_chat else ResponsesAnswer(request)
        replies = self.write(http.path_params.get("key", ""), request)

        async def respond() -> Response:
            try:
                reply = await anext(replies)  # a refusal comes first, while a status can be set
            except UserError as error:
                raise HTTPException(400, str(error)) from error
            if request.stream:
                events = _events(answer, reply, replies)
                return StreamingResponse(events, 200, self.headers, "text/event-stream")
            async with aclosing(replies):
                while not reply.finish:
                    reply = await anext(replies)
            return JSONResponse(answer.whole(reply), headers=self.headers)

        # With the body read, the next thing to be received is the client's leaving.
        work, leaving = asyncio.ensure_future(respond()), asyncio.ensure_future(http.receive())
        try:
            await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            is_unwanted = work.cancel()
        return Response(status_code=499) if is_unwanted else work.result()


async def _events(
    answer: ChatAnswer | ResponsesAnswer, reply: Progress, later: AsyncGenerator[Progress, None]
) -> AsyncIterator[str]:
    async with aclosing(later):
        while True:
            for chunk in answer.chunks(reply):
                name = f"event: {chunk['type']}\n" if "type" in chunk else ""
                yield f"{name}data: {json.dumps(chunk)}\n\n"
            if reply.finish:
                break
            reply = await anext(later)
    yield "data: [DONE]\n\n"


def _check_host(http: Request) -> None:
    """A web page can make a browser call this machine, but only under the page's own host name."""
    if http.url.hostname not in (HOST, "localhost"):
        raise HTTPException(403, f"Call this server as {HOST} or localhost.")


async def _read(http: Request, parse: Callable[[Any], ChatRequest]) -> ChatRequest:
    if not http.headers.get("content-type", "").lower().startswith("application/json"):
        raise HTTPException(415, "Send the header Content-Type: application/json.")
    body = bytearray()
    try:
        async for piece in http.stream():
            body += piece
            if len(body) > LARGEST_REQUEST:
                raise HTTPException(413, f"A request may have {LARGEST_REQUEST} bytes at most.")
        fields = from_json(body)
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}") from error
    except ClientDisconnect as error:
        raise HTTPException(400, "The request was cut short.") from error
    try:
        return parse(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise HTTPException(400, f"{where or 'The body'}: {cause}") from error
    except ValueError as error:
        raise HTTPException(400, f"The body: {error}") from error


async def _refusal(http: Request, error: Any) -> JSONResponse:
    served = "This server has /chat/completions, /responses and /models, under its base URL."
    message = served if error.status_code == 404 else error.detail
    return _error(error.status_code, "invalid_request_error", message)


async def _failure(http: Request, error: Exception) -> JSONResponse:
    return _error(500, "server_error", f"{type(error).__name__}: {error}")


def _error(status: int, kind: str, message: str) -> JSONResponse:
    message = message.encode(errors="replace").decode()
    fields = {"message": message, "type": kind, "param": None, "code": None}
    return JSONResponse({"error": fields}, status)
