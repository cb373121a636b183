"""Call a reward function and check its result. One bad value would poison its whole batch."""

import asyncio
import inspect
from collections.abc import Awaitable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from agentrl_lab.errors import UserError
from agentrl_lab.rewards.registry import Attempt, NoReward, Reward, is_finite_number
from agentrl_lab.utils.plugins import describe_users_failure
from agentrl_lab.utils.settings import Settings
from agentrl_lab.utils.waiting import in_thread, settled, wait_for_all

GRACE = 60.0  # seconds


class ScoringSettings(Settings):
    concurrency: int = Field(default=32, ge=1)
    """Calls of async reward functions that may run at once."""
    threads: bool = False
    """Run plain reward functions on threads, as many at once. They must be thread-safe."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds that one call may take. A plain function then runs on another thread."""
    on_timeout: Literal["stop", "drop"] = "stop"
    """Whether a call that takes longer stops the run, or only drops its episode."""


@dataclass(frozen=True)
class Scored:
    """What one reward function said of one episode.

    Attributes:
        rewards: one for each reply, or only the total.
        scores: other figures, to log.
        failure: why there is no reward, if there is none.
    """

    rewards: list[float] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    failure: str | None = None


class RewardCaller:
    """Keeps all of a run's reward calls within the limits of its settings."""

    def __init__(self, settings: ScoringSettings) -> None:
        self.settings = settings
        self._slots, self._in_order = asyncio.Semaphore(settings.concurrency), asyncio.Lock()
        self._running: asyncio.Future[Any] | None = None

    def call(self, reward: Reward, attempt: Attempt) -> Awaitable[Scored]:
        """By default a plain function runs at once, on this thread and outside any event loop."""
        if _is_async(reward) or self.settings.threads or self.settings.timeout:
            return self._call_later(reward, attempt)
        try:
            with _blaming(reward, attempt):
                result = reward(attempt)
        except NoReward as cause:
            return _Ready(Scored(failure=str(cause)))
        if inspect.isawaitable(result):
            return self._call_later(reward, attempt, result)
        return _Ready(_checked(result, reward, attempt))

    async def _call_later(self, reward: Reward, attempt: Attempt, begun: Any = None) -> Scored:
        is_plain, limit = begun is None and not _is_async(reward), self.settings.timeout
        try:
            # The clock starts once there is a slot, so that waiting does not count against a call.
            queue = self._in_order if is_plain and not self.settings.threads else self._slots
            async with queue:
                if queue is self._in_order:
                    await self._wait_for_a_late_call()
                async with asyncio.timeout(limit):
                    with _blaming(reward, attempt):
                        if is_plain:
                            self._running = in_thread(lambda: _without_exit(reward, attempt))
                            begun = await asyncio.shield(self._running)
                        result = await settled(begun if is_plain or begun else reward(attempt))
        except NoReward as cause:
            return Scored(failure=str(cause))
        except TimeoutError:
            late = f"{_culprit(reward, attempt)}: it took over scoring.timeout={limit:g} s."
            if self.settings.on_timeout == "stop":
                raise UserError(f"{late} Raise that, or set scoring.on_timeout=drop.") from None
            return Scored(failure=late)
        return _checked(result, reward, attempt)

    async def _wait_for_a_late_call(self) -> None:
        """A thread cannot be stopped, and a function that is not thread-safe must run alone."""
        if self._running and (await asyncio.wait([self._running], timeout=GRACE))[1]:
            raise UserError(
                f"A reward call is still running {GRACE:g} s after scoring.timeout, and cannot be "
                "stopped. If others may run beside it, set scoring.threads=true."
            )


def total_reward(reward: Reward, attempt: Attempt) -> float:
    """One call's total, for code that scores a single reply."""
    pending = RewardCaller(ScoringSettings()).call(reward, attempt)
    scored = pending.scored if isinstance(pending, _Ready) else wait_for_all([pending])[0]
    if scored.failure is not None:
        raise UserError(f"{_culprit(reward, attempt)}: {scored.failure}")
    return sum(scored.rewards)


def _checked(result: Any, reward: Reward, attempt: Attempt) -> Scored:
    culprit, scores = _culprit(reward, attempt), {}
    if isinstance(result, Mapping):
        if "reward" not in result:
            raise UserError(f"{culprit}: its dict needs the key 'reward', and has {list(result)}.")
        scores = {str(name): value for name, value in result.items() if name != "reward"}
        result = result["reward"]
    values = result if isinstance(result, list | tuple) else [result]
    if not all(map(is_finite_number, values)):
        raise UserError(f"{culprit}: it returned {result!r:.200}, not a finite number.")
    if values is result and len(values) != len(attempt.replies):
        raise UserError(f"{culprit}: {len(values)} rewards for {len(attempt.replies)} replies.")
    for name, value in scores.items():
        if not is_finite_number(value):
            raise UserError(f"{culprit}: its '{name}' is {value!r:.200}, not a finite number.")
    return Scored([*map(float, values)], {name: float(value) for name, value in scores.items()})


@dataclass(frozen=True, eq=False)
class _Ready:
    """A result that is there already. Unlike a coroutine, it need not be awaited."""

    scored: Scored

    def __await__(self) -> Generator[Any, None, Scored]:
        return settled(self.scored).__await__()


def _is_async(reward: Reward) -> bool:
    return any(map(inspect.iscoroutinefunction, (reward, type(reward).__call__)))


def _without_exit(reward: Reward, attempt: Attempt) -> Any:
    """A `SystemExit` that crossed from a thread would stop the event loop itself."""
    with _blaming(reward, attempt):
        return reward(attempt)


def _culprit(reward: Reward, attempt: Attempt) -> str:
    name = getattr(reward, "__name__", type(reward).__name__)
    return f"The reward function '{name}' failed on {attempt.task.source or attempt.task.query}"


@contextmanager
def _blaming(reward: Reward, attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except (NoReward, _RewardError):
        raise
    except (Exception, SystemExit) as error:
        cause = describe_users_failure(error)
        raise _RewardError(f"{_culprit(reward, attempt)}: {cause}") from error


class _RewardError(UserError):
    """It names its function and row already."""
