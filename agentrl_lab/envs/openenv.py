"""An OpenEnv server, as `env=http://HOST:PORT`. Each episode is one WebSocket session there.

A server that is down or slow drops the episode. An action that it rejects is the policy's mistake.
"""

import asyncio
import json
from collections.abc import Awaitable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import MakeEnv, Reply, Turn, dropped_turn
from agentrl_lab.envs.registry import EnvSettings, EnvSpec, register_family
from agentrl_lab.envs.single_turn import SEAT, opening_messages
from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message, after_thinking
from agentrl_lab.tools.reading import json_at, read_calls
from agentrl_lab.utils.event_loop import from_background, wait_for_all
from agentrl_lab.utils.plugins import import_extra

JSON_ACTION, TOOLS = "json", "tools"
LARGEST_MESSAGE = 64 * 2**20  # bytes
# Of an observation's metadata only these are shown, since the rest may give the answer away.
QUESTIONS = ("question", "prompt", "query", "problem", "task", "instruction", "text", "message")


class ServerError(Exception):
    def __init__(self, data: Mapping[str, Any]) -> None:
        super().__init__(f"{data.get('code')}: {data.get('message')}")
        self.code, self.message = data.get("code"), str(data.get("message"))


class OpenEnv:
    """Args:
    action: the field of an action that takes the reply, or `json` if the reply is the whole
        action, or `tools` for a server whose actions are tool calls.
    """

    def __init__(self, task: Task, config: EnvSettings, action: str, timeout: float) -> None:
        self.task, self.config, self.action, self.timeout = task, config, action, timeout
        self.socket: Any = None

    def reset(self) -> Awaitable[Turn]:
        return self._guarded(self._reset())

    def step(self, replies: Mapping[str, Reply]) -> Awaitable[Turn]:
        step = self._call_tools if self.action == TOOLS else self._act
        return self._guarded(step(replies[SEAT].text))

    async def close(self) -> None:
        if self.socket:
            await self._guarded(self._leave())

    async def _connect(self) -> None:
        from websockets.asyncio.client import connect

        address = "ws" + str(self.config.env).removeprefix("http").rstrip("/") + "/ws"
        self.socket = await connect(address, ping_interval=None, max_size=LARGEST_MESSAGE)

    async def has_a_session(self) -> bool:
        """Take one of the server's sessions, until `close`. False if it has none left."""

        async def ask() -> Turn:
            await self._connect()
            await self._send("state", {})
            return Turn()

        return "CAPACITY_REACHED" not in str((await self._guarded(ask())).log)

    async def _reset(self) -> Turn:
        await self._connect()
        options = {"seed": self.task.seed, **self.task.info.get("reset", {})}
        observed = _text(await self._send("reset", options))
        question = "" if self.task.query.strip().isdecimal() else self.task.query
        task = replace(self.task, query="\n".join(filter(None, [question, observed])))
        schemas = []
        if self.action == TOOLS:
            for tool in (await self._send("step", {"type": "list_tools"}))["observation"]["tools"]:
                function = {key: tool[key] for key in ("name", "description")}
                function["parameters"] = tool["input_schema"]
                schemas.append({"type": "function", "function": function})
        return Turn({SEAT: opening_messages(task, self.config.system_prompt)}, tools=schemas)

    async def _act(self, reply: str) -> Turn:
        text = after_thinking(reply).strip()
        action = json_at(text, max(0, text.find("{")))[0]
        action = action if self.action == JSON_ACTION else {self.action: text}
        if isinstance(action, dict):
            result = await self._try(action)
        else:
            result = _refused("Reply with one JSON object.")
        return _turn([result], "user")

    async def _call_tools(self, reply: str) -> Turn:
        results = []
        for call in read_calls(reply)[: self.config.tools.max_calls]:
            action = call and {"tool_name": call.name, "arguments": call.arguments}
            malformed = _refused("malformed call.")
            results.append(await self._try({"type": "call_tool"} | action) if action else malformed)
            if results[-1].get("done"):
                break
        return _turn(results, "tool") if results else Turn()

    async def _try(self, action: dict[str, Any]) -> dict[str, Any]:
        """The policy is told of an action that the server cannot read, or that is illegal."""
        try:
            return await self._send("step", action)
        except ServerError as error:
            if error.code == "VALIDATION_ERROR":
                return _refused("the action does not fit the environment's schema.")
            if error.code == "EXECUTION_ERROR":
                return _refused(error.message[:500])
            raise

    async def _send(self, kind: str, data: Mapping[str, Any]) -> dict[str, Any]:
        from websockets.exceptions import ConnectionClosed

        with suppress(ConnectionClosed):  # a full server says so and then leaves: read that first
            await self.socket.send(json.dumps({"type": kind, "data": data}))
        answer = json.loads(await self.socket.recv())
        if answer["type"] == "error":
            raise ServerError(answer["data"])
        return dict(answer["data"])

    async def _leave(self) -> Turn:
        """Wait until the server has ended the session, so that its place is free again."""
        try:
            await self.socket.send(json.dumps({"type": "close"}))
            await self.socket.wait_closed()
        finally:
            await self.socket.close()
        return Turn()

    async def _guarded(self, job: Coroutine[Any, Any, Turn]) -> Turn:
        # The background loop answers the server's pings while this process samples.
        try:
            return await from_background(asyncio.wait_for(job, self.timeout))
        except Exception as error:
            return dropped_turn(f"{self.config.env} failed: {type(error).__name__}: {error}")


def _refused(why: str) -> dict[str, Any]:
    return {"observation": {"error": f"Error: {why}"}}


def _turn(results: list[dict[str, Any]], role: str) -> Turn:
    messages: list[Message] = [{"role": role, "content": _text(r)} for r in results]
    reward = sum(result.get("reward") or 0.0 for result in results)
    return Turn({} if results[-1].get("done") else {SEAT: messages}, reward=reward)


def _text(result: Mapping[str, Any]) -> str:
    """An observation with a single text is that text. Any other is JSON."""
    hidden = ("metadata", "reward", "done", "tool_name")
    observation = result["observation"]
    shown = {key: v for key, v in observation.items() if key not in hidden and v is not None}
    if not any(shown.values()):
        metadata = observation.get("metadata") or result.get("metadata") or {}
        shown = {key: metadata[key] for key in QUESTIONS if metadata.get(key)} or shown
    match list(shown.values()):
        case []:
            return ""
        case [str(text)] | [{"content": [{"text": str(text)}]}]:
            return text
    return json.dumps(shown, ensure_ascii=False)


def openenv_envs(config: EnvSettings) -> MakeEnv:
    import_extra("websockets", "openenv")
    options = {"action": JSON_ACTION, "timeout": 60} | config.env_args
    try:
        action, timeout = str(options.pop("action")), float(options.pop("timeout"))  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise UserError(f"env_args.timeout must be a number of seconds: {error}") from error
    if options:
        raise UserError("An OpenEnv server takes only env_args.action and env_args.timeout.")
    return lambda task: OpenEnv(task, config, action, timeout)


def _count_sessions(config: EnvSettings, wanted: int) -> int:
    """A server does not say how many it has, so open them until it refuses."""
    make_env: Any = openenv_envs(config)
    envs = [make_env(Task("", "")) for _ in range(wanted)]
    try:
        return max(1, sum(wait_for_all(env.has_a_session() for env in envs)))
    finally:
        wait_for_all(env.close() for env in envs)


register_family(
    lambda name: name.startswith(("http://", "https://")),
    EnvSpec(openenv_envs, reads=("system_prompt", "env_args"), at_once=_count_sessions),
)
