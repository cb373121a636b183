"""Wait for slow work side by side, from code that is not itself async."""

import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")


def wait_for_all(jobs: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run the jobs together, and return their results in order. One failure cancels the rest."""
    loop, tasks = _loop(), []
    try:
        for job in jobs:
            tasks.append(asyncio.ensure_future(job, loop=loop))
        return _run(loop, asyncio.gather(*tasks)) if tasks else []
    except BaseException:
        for task in tasks:
            task.cancel()
        if tasks:
            _run(loop, asyncio.gather(*tasks, return_exceptions=True))
        raise


async def settled(value: Result | Awaitable[Result]) -> Result:
    """What a function returned, whether or not it is async."""
    return await value if inspect.isawaitable(value) else value


def in_thread(function: Callable[[], Result]) -> "asyncio.Future[Result]":
    """Like `asyncio.to_thread`, but a call that never returns cannot keep Python from exiting."""
    return asyncio.wrap_future(_start(function))


def in_background(job: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Run on a loop that never pauses, as a server or an open connection needs."""
    return asyncio.run_coroutine_threadsafe(job, _background_loop())


async def from_background(job: Coroutine[Any, Any, Result]) -> Result:
    """Run on that loop, and wait for the result on this one."""
    return await asyncio.wrap_future(in_background(job))


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    _start(loop.run_forever)
    return loop


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One loop for good, because async clients and semaphores stay tied to their first."""
    return asyncio.new_event_loop()


def _run(loop: asyncio.AbstractEventLoop, job: "asyncio.Future[Result]") -> Result:
    if not _has_a_loop():
        return loop.run_until_complete(job)
    # A notebook's thread already runs a loop, and a thread can run only one.
    aside = _start(lambda: loop.run_until_complete(job))
    try:
        return aside.result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(job.cancel)
        aside.exception()  # waits until the loop is free again
        raise


def _has_a_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def _start(function: Callable[[], Result]) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future
