"""What every reward is: a batch of attempts goes in, and a score for each comes out."""

import inspect
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.messages import Message


@dataclass(frozen=True)
class Attempt:
    """A finished try at a task.

    Attributes:
        messages: the whole conversation, the model's replies included.
        n_tokens: how many tokens the model itself wrote.
        truncated: whether a reply was cut short.
        finished: false if a limit on turns or context ended the episode.
        scores: what the environment logged, such as `tool_errors`.
        env: the episode's environment, which has been closed.
        all_replies: the model's replies, if the context was replaced and `messages` lacks some.
        final_response: what a user's agent returned, which then stands for the last reply.
        prompt_ids: the tokens before the model's first reply, in its last context.
        completion_ids: all the tokens from there on.
        decode: turns ids into text, control tokens included.
        step: how many training steps are done, of the run's `steps`.
    """

    task: Task
    messages: list[Message]
    n_tokens: int = 0
    truncated: bool = False
    finished: bool = True
    scores: Mapping[str, float] = field(default_factory=dict)
    env: Any = field(default=None, repr=False, compare=False)
    all_replies: Sequence[str] = ()
    final_response: str | None = None
    prompt_ids: Sequence[int] = ()
    completion_ids: Sequence[int] = ()
    decode: Callable[[Sequence[int]], str] = field(default=str, repr=False, compare=False)
    step: int = 0
    steps: int = 1

    @property
    def replies(self) -> list[str]:
        """What the model wrote in each turn. Replies in the task's own history are left out."""
        written = [m["content"] for m in self.messages if m["role"] == "assistant"]
        given = sum(m["role"] == "assistant" for m in self.task.history)
        return list(self.all_replies) or (written[given:] if len(written) > given else written)

    @property
    def response(self) -> str:
        """The model's last reply. Prompts and tool results are never part of it."""
        if self.final_response is not None:
            return self.final_response
        return next((m["content"] for m in self.messages[::-1] if m["role"] == "assistant"), "")

    @property
    def returned_chat(self) -> list[Message]:
        """The conversation for a judge to read. An agent's last one may be about something else."""
        if (returned := self.final_response) is None:
            return self.messages
        last = [message["content"].strip() for message in self.messages[-1:]]
        has_task = any(self.task.query in message["content"] for message in self.messages)
        if has_task and last == [returned.strip()]:
            return self.messages
        asked: Message = {"role": "user", "content": self.task.query}
        return [*self.task.history, asked, {"role": "assistant", "content": returned}]


class NoReward(Exception):
    """Raise it in a reward function that cannot score an episode, which is then dropped."""


# A total, a reward for each reply, or a dict of one of those, as `reward`, and scores to log.
Result = float | Sequence[float] | Mapping[str, Any]
RewardFunction = Callable[[Attempt], Result | Awaitable[Result]]


@dataclass(frozen=True)
class Reward:
    """One part of a run's reward. `as_reward` makes one of any kind of function or model.

    Attributes:
        name: for the logs and for errors.
        score: gives a result for each attempt, in order.
        batched: it takes all the attempts in one call, and not one in each.
        is_async: `score` returns an awaitable at once, so calls can overlap without threads.
        may_abstain: as in TRL, a result may be None. An attempt with no other is dropped.
        reads_text: false if it looks only at counts, and so suits episodes with several seats.
    """

    name: str
    score: Callable[[Sequence[Attempt]], Sequence[Result] | Awaitable[Sequence[Result]]]
    weight: float = 1.0
    batched: bool = True
    is_async: bool = False
    reads_text: bool = True
    may_abstain: bool = False


def one_attempt(function: RewardFunction, attempts: Sequence[Attempt]) -> Any:
    """A function of one attempt, as a `Reward.score` that is not batched."""
    return then(function(attempts[0]), lambda result: [result])


def then(result: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert a function's result, or what it comes to if the function is async."""

    async def later() -> Any:
        return convert(await result)

    return later() if inspect.isawaitable(result) else convert(result)


def is_finite_number(value: object) -> bool:
    """True for Python, NumPy and one-element torch numbers other than NaN and infinity."""
    try:
        return math.isfinite(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError):
        return False
