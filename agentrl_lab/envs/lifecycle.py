"""Make, call and close environments, and say where and on which row a user's code went wrong.

A plain method runs at once, on the caller's thread and outside any event loop. So it may use a
SQLite connection, or start a loop of its own. What an async method returns is awaited later.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Closable, Env, MakeEnv, Turn
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.protocol import is_finite_number
from agentrl_lab.utils.event_loop import settled, wait_for_all
from agentrl_lab.utils.plugins import describe_users_failure


class OpenEnvs:
    """Environments that have been made and not yet closed."""

    def __init__(self) -> None:
        self._open: list[tuple[Closable, Task]] = []

    def make(self, make_env: MakeEnv, task: Task) -> Env:
        with _blaming(task):
            env = make_env(task)
        if isinstance(env, Closable) and callable(env.close):
            self._open.append((env, task))
        if not isinstance(env, Env):
            raise UserError(
                f"make_env returned {env!r:.60} on {task.source}. It must return an environment: "
                "an object with reset() and step(replies)."
            )
        return env

    def close(self) -> Awaitable[None]:
        """Close every one, even if some fail. The first failure is raised at the end."""
        failures: list[UserError] = []
        pending = []
        while self._open:
            env, task = self._open.pop(0)
            try:
                with _blaming(task):
                    pending.append((env.close(), task))
            except UserError as failure:
                failures.append(failure)

        async def wait(result: Any, task: Task) -> None:
            try:
                with _blaming(task):
                    await settled(result)
            except UserError as failure:
                failures.append(failure)

        async def finish() -> None:
            await asyncio.gather(*(wait(*each) for each in pending))
            if failures:
                raise failures[0]

        return finish()


@contextmanager
def closing_all() -> Iterator[OpenEnvs]:
    envs = OpenEnvs()
    try:
        yield envs
    except BaseException:
        with suppress(UserError):  # the first error is the one to report
            wait_for_all([envs.close()])
        raise
    wait_for_all([envs.close()])


def call_env(
    env: Env, task: Task, method: Callable[..., Any], *arguments: object, optional: bool = False
) -> Awaitable[Turn]:
    """Call one of an environment's methods, and check its turn. `optional` also allows None."""
    with _blaming(task):
        pending = method(*arguments)

    async def checked() -> Turn:
        with _blaming(task):
            turn = await settled(pending)
        turn = Turn() if turn is None and optional else turn
        if fault := next(_faults(turn), None):
            raise UserError(f"The environment {type(env).__name__}, on {task.source}, {fault}.")
        return turn

    return checked()


def opening_turn(make_env: MakeEnv, task: Task) -> Turn:
    """What an episode of this task would begin with. It is not played."""
    with closing_all() as envs:
        env = envs.make(make_env, task)
        return wait_for_all([call_env(env, task, env.reset)])[0]


@contextmanager
def _blaming(task: Task) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        cause = describe_users_failure(error)
        raise UserError(f"The environment failed on {task.source}: {cause}") from error


def _faults(turn: Any) -> Iterator[str]:
    """What is wrong with a turn. Each check relies on those before it."""
    if not isinstance(turn, Turn):
        yield f"returned {turn!r:.60} where a Turn is needed"
    for name in ("ask", "scores", "choices", "seat_rewards", "formats"):
        value = getattr(turn, name)
        if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
            yield f"gave {value!r:.60} as `{name}`, which must be a dict with names as its keys"
    numbers = [("reward", turn.reward), *turn.scores.items()]
    for name, value in numbers + [(f"reward for {s}", r) for s, r in turn.seat_rewards.items()]:
        if not is_finite_number(value):
            yield f"gave {value!r:.60} as its {name}, not a finite number"
    for seat, messages in turn.ask.items():
        if not _is_list_of(messages, lambda m: _has_text(m, "role") and _has_text(m, "content")):
            yield f"must ask '{seat}' with a list of messages, each with a role and a content"
    for seat, choices in turn.choices.items():
        if isinstance(choices, str) or not all(isinstance(choice, str) for choice in choices):
            yield f"must give '{seat}' its choices as a list of strings"
    if isinstance(turn.new_context, str | bool) or not set(turn.new_context) <= set(turn.ask):
        yield "must give `new_context` as a list of seats that it asks"
    if not _is_list_of(turn.log, lambda event: isinstance(event, dict)):
        yield "must give `log` as a list of dicts, each with `text` and `seen_by`"
    try:
        json.dumps(list(turn.log))
    except (TypeError, ValueError) as error:
        yield f"gave a `log` that cannot be stored as JSON: {error}"


def _is_list_of(values: Any, fits: Callable[[Any], bool]) -> bool:
    return isinstance(values, Sequence) and not isinstance(values, str) and all(map(fits, values))


def _has_text(message: Any, key: str) -> bool:
    return isinstance(message, dict) and isinstance(message.get(key), str)
