"""Call each part of a reward, check its results, and add them up.

Every kind of reward is called here, so all have the same time limit and fail in the same way.
"""

import asyncio
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import Field

from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.rewards.protocol import Attempt, NoReward, Reward, is_finite_number
from agentrl_lab.utils.event_loop import in_thread, wait_for_all
from agentrl_lab.utils.plugins import describe_users_failure
from agentrl_lab.utils.settings import Settings

PATIENCE = 60.0  # seconds, for a call that is past its time limit


class ScoringSettings(Settings):
    concurrency: int = Field(default=32, ge=1)
    """Calls of async reward functions that may run at once."""
    threads: bool = False
    """Run plain reward functions on threads, as many at once. They must be thread-safe."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds that one call may take. A plain function then runs on another thread."""
    on_timeout: Literal["stop", "drop"] = "stop"
    """Whether a call that takes longer stops the run, or only drops its episode."""
    check: bool = True
    """Before training, [score some rows' own answers](rewards.md#the-check-before-training)."""


@dataclass(frozen=True)
class Scored:
    """What an attempt earned.

    Attributes:
        rewards: one for each reply, or only the total.
        scores: other figures, to log.
        failure: why there is no reward, if there is none.
        abstains: this part has no opinion, and adds nothing.
    """

    rewards: list[float] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    failure: str | None = None
    abstains: bool = False


@exercise("v0_4")
def combine_rewards(parts: dict[str, float], weights: dict[str, float]) -> float:
    """The weighted sum of a reply's reward parts.

    Args:
        parts: each figure measured for the reply, by name. Those with no weight are there only
            to be logged, and count for nothing.
        weights: what one unit of a part is worth, by name. A penalty's weight is negative. Every
            name here is in `parts`, though perhaps in another order. Leave both unchanged.
    """
    return float(sum(weight * parts[name] for name, weight in weights.items()))


class Scorer:
    """Pays the weighted sum of `rewards`. A `judge` is logged under that name, and never paid."""

    def __init__(
        self,
        rewards: Sequence[Reward],
        judge: Reward | None = None,
        settings: ScoringSettings | None = None,
        *,
        env_pays: bool = False,
    ) -> None:
        self.env_pays = env_pays  # then an episode has a reward even if all of these abstain
        names = [reward.name for reward in rewards]  # two lambdas have the same
        self.rewards = [
            replace(reward, name=f"{reward.name}-{n}") if reward.name in names[:n] else reward
            for n, reward in enumerate(rewards)
        ]
        self.judge, self.settings = judge, settings or ScoringSettings()
        self.parts = [*self.rewards, *([judge] if judge else [])]
        self._slots, self._in_order = asyncio.Semaphore(self.settings.concurrency), asyncio.Lock()
        self._on_thread: asyncio.Future[Any] | None = None

    def score(self, attempts: Sequence[Attempt]) -> list[Scored]:
        calls = self._begin(attempts)
        wait_for_all(self._finish(call) for call in calls if not call.scored)
        return self._add_up(attempts, calls)

    async def score_async(self, attempts: Sequence[Attempt]) -> list[Scored]:
        """For a caller with an event loop of its own."""
        calls = self._begin(attempts)
        await asyncio.gather(*(self._finish(call) for call in calls if not call.scored))
        return self._add_up(attempts, calls)

    def _begin(self, attempts: Sequence[Attempt]) -> list["_Call"]:
        """By default a plain function runs at once, on this thread and outside any event loop."""
        calls = []
        for part in self.parts if attempts else []:
            for batch in [attempts] if part.batched else [[each] for each in attempts]:
                calls.append(call := _Call(part, batch))
                if not (part.is_async or self.settings.threads or self.settings.timeout):
                    call.make()
        return calls

    async def _finish(self, call: "_Call") -> None:
        settings, needs_thread = self.settings, not (call.part.is_async or call.pending)
        is_alone = needs_thread and not settings.threads
        try:
            async with self._in_order if is_alone else self._slots:
                if is_alone:
                    await self._wait_for_a_late_call()
                # The clock starts only now, so that waiting does not count against a call.
                async with asyncio.timeout(settings.timeout):
                    if needs_thread:
                        self._on_thread = in_thread(call.make)
                        await asyncio.shield(self._on_thread)
                    await call.wait()
        except TimeoutError:
            late = f"{call.culprit}: it took over scoring.timeout={settings.timeout:g} s."
            if settings.on_timeout == "stop":
                raise UserError(f"{late} Raise that, or set scoring.on_timeout=drop.") from None
            call.late = late

    async def _wait_for_a_late_call(self) -> None:
        """A thread cannot be stopped, and a function that is not thread-safe must run alone."""
        if self._on_thread and (await asyncio.wait([self._on_thread], timeout=PATIENCE))[1]:
            raise UserError(
                f"A reward call is still running {PATIENCE:g} s after scoring.timeout, and cannot "
                "be stopped. If others may run beside it, set scoring.threads=true."
            )

    def _add_up(self, attempts: Sequence[Attempt], calls: list["_Call"]) -> list[Scored]:
        results = [scored for call in calls for scored in call.outcome()]  # part after part
        return [self._total(each, results[n :: len(attempts)]) for n, each in enumerate(attempts)]

    def _total(self, attempt: Attempt, results: list[Scored]) -> Scored:
        if failed := [result for result in results if result.failure is not None]:
            return failed[0]
        abstains = [result.abstains for result in results[: len(self.rewards)]]
        if abstains and all(abstains) and not self.env_pays:
            return Scored(failure="Every reward function returned None.")
        weights = {reward.name: reward.weight for reward in self.rewards}
        parts, rewards = dict(zip(weights, results, strict=False)), []
        n_turns = max((len(part.rewards) for part in parts.values()), default=0)
        for back in range(n_turns, 0, -1):  # counted from the end, where a total belongs
            paid = {
                n: p.rewards[-back] if back <= len(p.rewards) else 0.0 for n, p in parts.items()
            }
            rewards.append(combine_rewards(paid, weights))
        if not is_finite_number(sum(rewards)):
            raise UserError(f"The reward for {attempt.task.source} is {sum(rewards)}: {parts}.")
        logged: dict[str, float] = {}
        for name, part in parts.items():
            logged |= {f"{name}/{k}" if k in logged else k: v for k, v in part.scores.items()}
            if len(parts) > 1:
                logged[f"reward/{name}"] = sum(part.rewards)
        return Scored(rewards, logged | ({"judge": sum(results[-1].rewards)} if self.judge else {}))


@dataclass
class _Call:
    """One call of one part of the reward. One bad value would poison its whole batch."""

    part: Reward
    attempts: Sequence[Attempt]
    pending: Any = None
    scored: list[Scored] = field(default_factory=list)
    late: str | None = None

    @property
    def culprit(self) -> str:
        task, others = self.attempts[0].task, len(self.attempts) - 1
        rows = f"{task.source or task.query}{f' and {others} others' if others else ''}"
        return f"The reward function '{self.part.name}' failed on {rows}"

    def make(self) -> None:
        with self._blaming():
            self.pending = self.part.score(self.attempts)
        if not inspect.isawaitable(self.pending):
            self._check()

    async def wait(self) -> None:
        if self.pending is None and not self.scored:
            self.make()
        if not self.scored:
            with self._blaming():
                self.pending = await self.pending
            self._check()

    def outcome(self) -> list[Scored]:
        return [Scored(failure=self.late)] * len(self.attempts) if self.late else self.scored

    def _check(self) -> None:
        if self.scored:  # it raised NoReward
            return
        results = self.pending
        if not hasattr(results, "__len__") or len(results) != len(self.attempts):
            raise UserError(f"{self.culprit}: it must give one result each, not {results!r:.200}.")
        self.scored = [
            _checked(self.part, *pair) for pair in zip(self.attempts, results, strict=True)
        ]

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except NoReward as cause:
            self.scored = [Scored(failure=str(cause))] * len(self.attempts)
        except (Exception, SystemExit) as error:
            raise UserError(f"{self.culprit}: {describe_users_failure(error)}") from error


def _checked(part: Reward, attempt: Attempt, result: Any) -> Scored:
    if result is None and part.may_abstain:
        return Scored(abstains=True)
    if isinstance(result, NoReward):  # how a batch drops just one attempt
        return Scored(failure=str(result))
    culprit, scores = _Call(part, [attempt]).culprit, {}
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
