"""A user's own agent as an environment. Its calls to the model are the environment's questions.

The agent runs on a thread, and calls an address that belongs to its episode. Each request becomes a
turn, and the policy's reply becomes the response. So the usual collector samples, batches and
records the exact token ids, and nothing is tokenised twice.
"""

import asyncio
import functools
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agentrl_lab.api.chat import ChatRequest, Progress
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.histories import continuation
from agentrl_lab.envs.protocol import MakeEnv, Reply, Turn, dropped_turn
from agentrl_lab.envs.registry import AGENT, EnvSettings, EnvSpec, register_family
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.answers import grade_answer
from agentrl_lab.utils.event_loop import from_background, in_thread, settled
from agentrl_lab.utils.plugins import describe_users_failure, load_function

Agent = Callable[[Task, str], Any]
_episodes: dict[str, "AgentEnv"] = {}  # by the key in their address


@dataclass
class Call:
    request: ChatRequest
    reply: "asyncio.Future[Reply | None]" = field(default_factory=asyncio.Future)


class AgentEnv:
    """Attributes:
    final_response: what the agent returned, which is the text that gets the reward.
    """

    def __init__(self, task: Task, agent: Agent, timeout: float) -> None:
        self.task, self.agent, self.timeout = task, agent, timeout
        self.key, self.final_response = secrets.token_hex(16), ""
        # A call to answer, the text that the agent returned, or what it raised.
        self.events: asyncio.Queue[Call | str | BaseException] = asyncio.Queue()
        self.call: Call | None = None
        self._cancel: Callable[[], object] = lambda: None

    def reset(self) -> Awaitable[Turn]:
        return from_background(self._begin(f"{_address()}/{self.key}/v1"))

    def step(self, replies: Mapping[str, Reply]) -> Awaitable[Turn]:
        return from_background(self._next_turn(replies[SEAT]))

    def close(self) -> Awaitable[None]:
        return from_background(self._end())

    async def _begin(self, base_url: str) -> Turn:
        _episodes[self.key] = self
        # With a loop of its own, an agent that blocks holds up no other.
        self._running = in_thread(lambda: asyncio.run(self._run(base_url)))
        self._running.add_done_callback(lambda done: self.events.put_nowait(done.result()))
        return await self._next_turn(None)

    async def _run(self, base_url: str) -> str | BaseException:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
        try:
            result = await settled(self.agent(self.task, base_url))
        except BaseException as error:
            return error
        if isinstance(result, str | int | float | None):
            return "" if result is None else str(result)
        return TypeError(f"run must return the reply as text, not {result!r:.80}")

    async def _next_turn(self, reply: Reply | None) -> Turn:
        earlier = self.call
        if earlier and not earlier.reply.done():
            earlier.reply.set_result(reply)
        try:
            event = await asyncio.wait_for(self.events.get(), self.timeout)
        except TimeoutError:
            return dropped_turn(
                f"The agent did nothing for agent_timeout={self.timeout:g} seconds."
            )
        if isinstance(event, BaseException):
            return dropped_turn(f"The agent failed: {describe_users_failure(event)}")
        truth = self.task.ground_truth
        if isinstance(event, str):
            if not earlier:
                return dropped_turn("The agent returned without calling the model at base_url.")
            self.final_response = event
            return Turn(scores={"accuracy": float(grade_answer(event, truth))} if truth else {})
        self.call, request = event, event.request
        if earlier and reply and request.schemas == earlier.request.schemas:
            sent = earlier.request.until_stop(reply.text)
            new = continuation(earlier.request.messages, reply.text, request.messages)
            if new and sent == reply.text:
                return Turn({SEAT: new})
        scores = {"contexts": 1.0} | ({"accuracy": 0.0} if truth else {})
        tools = request.schemas or None
        return Turn({SEAT: request.messages}, scores=scores, tools=tools, new_context=[SEAT])

    async def _end(self) -> None:
        _episodes.pop(self.key, None)
        with suppress(RuntimeError):  # its loop has ended
            self._cancel()
        unanswered = [self.call, *(self.events.get_nowait() for _ in range(self.events.qsize()))]
        for call in unanswered:
            if isinstance(call, Call) and not call.reply.done():
                call.reply.set_result(None)


async def _write(key: str, request: ChatRequest) -> AsyncGenerator[Progress, None]:
    if env := _episodes.get(key):
        env.events.put_nowait(call := Call(request))
        if reply := await call.reply:
            text = request.until_stop(reply.text)
            yield Progress(text, "length" if reply.truncated and text == reply.text else "stop")
            return
    raise UserError("This episode is over.")


@functools.cache
def _address() -> str:
    from agentrl_lab.api.server import Server

    return Server(_write, "policy").address


def agent_envs(config: EnvSettings) -> MakeEnv:
    agent = load_function(config.agent, "run")
    return lambda task: AgentEnv(task, agent, config.agent_timeout)


register_family(
    AGENT.__eq__, EnvSpec(agent_envs, reads=(), pays=False, metric="accuracy", scores=("accuracy",))
)
