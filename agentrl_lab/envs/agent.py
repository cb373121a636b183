"""A user's own agent as an environment. Its calls to the model are the environment's questions.

The agent runs on a thread, and calls an address that belongs to its episode. Each request becomes a
turn, and the policy's reply becomes the response. So the usual collector samples, batches and
records the exact token ids, and nothing is tokenised twice.
"""

import asyncio
import errno
import functools
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from agentrl_lab.api.chat import ChatRequest, Progress
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs import agent_process
from agentrl_lab.envs.histories import continuation
from agentrl_lab.envs.protocol import MakeEnv, Reply, Turn, dropped_turn, unseen_event
from agentrl_lab.envs.registry import AGENT, EnvSettings, EnvSpec, register_family
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.answers import grade_answer
from agentrl_lab.utils.event_loop import from_background, in_thread, settled
from agentrl_lab.utils.failures import causes, type_names
from agentrl_lab.utils.plugins import describe_users_failure, load_function

Agent = Callable[[Task, str], Any]
KEPT_CHARACTERS = 2000  # of what an agent prints
# By name, since they come from several packages. No reply of the model's can cause one.
NOT_THE_POLICYS = {"NoReward", "ConnectionError", "APIError", "TransportError", "MemoryError"}
MIXED = (
    "One episode's agent called another's address. Make the client inside `run`, from its "
    "`base_url`, and keep neither in a global."
)
_episodes: dict[str, "AgentEnv"] = {}  # by the key in their address


@dataclass
class Call:
    """`reply` is cancelled if the client stops waiting. `sampled` is what it would have read."""

    request: ChatRequest
    reply: "asyncio.Future[Reply | None]" = field(default_factory=asyncio.Future)
    sampled: Reply | None = None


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
        self.was_called, self.printed = False, list[str]()
        self._cancel: Callable[[], object] = lambda: None

    def reset(self) -> Awaitable[Turn]:
        return from_background(self._begin(f"{_address()}/{self.key}/v1"))

    def step(self, replies: Mapping[str, Reply]) -> Awaitable[Turn]:
        return from_background(self._next_turn(replies[SEAT]))

    def close(self) -> Awaitable[None]:
        return from_background(self._end())

    async def _begin(self, base_url: str) -> Turn:
        _episodes[self.key] = self
        agent_process.count_agents(+1)
        # With a loop of its own, an agent that blocks holds up no other.
        self._running = in_thread(lambda: asyncio.run(self._run(base_url)))
        self._running.add_done_callback(lambda done: self.events.put_nowait(done.result()))
        self._running.add_done_callback(lambda _: agent_process.count_agents(-1))
        return await self._next_turn(None)

    async def _run(self, base_url: str) -> str | BaseException:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
        agent_process.printed.set(self.printed)
        try:
            result = await settled(self.agent(self.task, base_url))
            if isinstance(result, BaseModel | dict | list) or is_dataclass(result):
                return to_json(result).decode()
        except BaseException as error:
            return error
        if isinstance(result, str | int | float | None):
            return "" if result is None else str(result)
        return Misuse(f"The agent's `run` must return text or data, not {result!r:.80}")

    async def _next_turn(self, reply: Reply | None) -> Turn:
        if earlier := self.call:
            earlier.sampled = reply
            if not earlier.reply.done():
                earlier.reply.set_result(reply)
        event = await self._next_event()
        if isinstance(event, Misuse):
            raise UserError(f"{event} It happened on {self.task.source}.")
        if earlier and earlier.reply.cancelled():
            return dropped_turn(
                "The agent's client stopped waiting for a reply. Raise its timeout."
            )
        if isinstance(event, Call):
            return self._question(event, earlier)
        turn, text = self._ending(event), "".join(self.printed)[-KEPT_CHARACTERS:].strip()
        return replace(turn, log=[unseen_event(text), *turn.log]) if text else turn

    async def _next_event(self) -> Call | str | BaseException:
        """A client that times out and asks again gets the reply that it missed."""
        while True:
            try:
                event = await asyncio.wait_for(self.events.get(), self.timeout)
            except TimeoutError:
                return TimeoutError(f"it did nothing for agent_timeout={self.timeout:g} seconds")
            if not isinstance(event, Call):
                return event
            if event.reply.cancelled():
                continue
            missed = self.call
            if not (missed and missed.reply.cancelled() and missed.request == event.request):
                return event
            event.reply.set_result(missed.sampled)
            missed.reply = event.reply

    def _question(self, call: Call, earlier: Call | None) -> Turn:
        self.call, request = call, call.request
        formats = {SEAT: request.reply_format}
        if earlier and earlier.sampled and request.schemas == earlier.request.schemas:
            written = earlier.sampled.text
            new = continuation(earlier.request.messages, written, request.messages)
            if new and earlier.request.until_stop(written) == written:
                return Turn({SEAT: new}, formats=formats)
        scores = {"contexts": 1.0, "agent_errors": 0.0}
        scores |= {"accuracy": 0.0} if self.task.ground_truth else {}
        turn = Turn({SEAT: request.messages}, scores=scores, tools=request.schemas or None)
        return replace(turn, formats=formats, new_context=[SEAT])

    def _ending(self, event: str | BaseException) -> Turn:
        """A reply that breaks the agent is a failure of the policy's, and is trained as one."""
        if isinstance(event, BaseException):
            cause = f"The agent failed: {describe_users_failure(event)}"
            if not self.call or _is_from_outside(event):
                return dropped_turn(cause)
            return Turn(scores={"agent_errors": 1.0}, log=[unseen_event(cause)])
        if not self.call:
            return dropped_turn("The agent returned without calling the model at base_url.")
        self.final_response, truth = event, self.task.ground_truth
        return Turn(scores={"accuracy": float(grade_answer(event, truth))} if truth else {})

    async def _end(self) -> None:
        _episodes.pop(self.key, None)
        with suppress(RuntimeError):  # its loop has ended
            self._cancel()
        unanswered = [self.call, *(self.events.get_nowait() for _ in range(self.events.qsize()))]
        for call in unanswered:
            if isinstance(call, Call) and not call.reply.done():
                call.reply.set_result(None)
        await asyncio.wait([self._running], timeout=1)  # for its last words, and its open files


class Misuse(Exception):
    """A mistake in the agent's own code, which would spoil every episode."""


def _is_from_outside(error: BaseException) -> bool:
    codes = [getattr(cause, "errno", None) for cause in causes(error)]
    return bool(type_names(error) & NOT_THE_POLICYS) or errno.EMFILE in codes


async def _write(key: str, request: ChatRequest) -> AsyncGenerator[Progress, None]:
    if env := _episodes.get(key):
        _notice_mixing(env, request)
        env.events.put_nowait(call := Call(request))
        if reply := await call.reply:
            text = request.until_stop(reply.text)
            yield Progress(text, "length" if reply.truncated and text == reply.text else "stop")
            return
    raise UserError("This episode is over.")


def _notice_mixing(called: AgentEnv, request: ChatRequest) -> None:
    """A second opening, which asks not this task but one whose own address is still unused."""
    asked = "\n".join(message["content"] for message in request.messages)
    if called.was_called and called.task.query not in asked:
        for env in _episodes.values():
            if not env.was_called and len(env.task.query) > 8 and env.task.query in asked:
                env.events.put_nowait(Misuse(MIXED))
    called.was_called = True


@functools.cache
def _address() -> str:
    from agentrl_lab.api.server import Server

    # Each agent's loop ends with its episode, and a connection that outlived it would fail loudly.
    return Server(_write, "policy", keep_alive=False).address


def agent_envs(config: EnvSettings) -> MakeEnv:
    agent_process.prepare_variables()
    agent_process.require_a_return(agent := load_function(config.agent, "run"))
    return lambda task: AgentEnv(task, agent, config.agent_timeout)


register_family(
    AGENT.__eq__,
    EnvSpec(
        agent_envs,
        reads=(),
        pays=False,
        metric="accuracy",
        scores=("accuracy", "agent_errors"),
        at_once=lambda config, wanted: agent_process.most_at_once(wanted),
    ),
)
