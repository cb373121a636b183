"""The entry points of the sandbox. This folder runs in WebAssembly, and imports nothing of ours.

The build runs this file once and keeps a snapshot of the memory. Each interpreter starts from that.
"""

import asyncio
import contextlib
import functools
import gc
import importlib
import io
import json
import pkgutil
import random
import sys
import time
from unittest import mock

import program
import tester
import wit_world

OUTPUT_CHARACTERS = 2**16
SLEEP_SECONDS = 10
# These act when imported, or serve only a desktop or an installer.
LEFT_OUT = {"antigravity", "this", "__main__", "idlelib", "ensurepip", "venv", "pydoc_data"}
LEFT_OUT |= {"tkinter", "turtle", "turtledemo", "_pyrepl", "__hello__", "__phello__"}


def import_all(name: str) -> None:
    """There will be no files to import from."""
    with contextlib.suppress(Exception):  # some need threads, or another system
        if name.rpartition(".")[2] not in LEFT_OUT:
            folders = getattr(importlib.import_module(name), "__path__", [])
            for module in pkgutil.iter_modules(folders, f"{name}."):
                import_all(module.name)


def cache_in_python() -> None:
    """The version in C uses the small native stack, which a memoised recursion soon fills."""
    with mock.patch.dict(sys.modules, {"_functools": None}):
        del sys.modules["functools"]
        wrapper = importlib.import_module("functools")._lru_cache_wrapper
    functools._lru_cache_wrapper = wrapper  # type: ignore[misc]


cache_in_python()
for name in sorted(sys.stdlib_module_names):
    import_all(name)
sys.path.clear()


class Output(io.StringIO):
    def write(self, text: str) -> int:
        room = OUTPUT_CHARACTERS - self.tell()
        written = super().write(text[:room])
        if len(text) > room:
            raise MemoryError(f"The program printed over {OUTPUT_CHARACTERS} characters.")
        return written


slept = 0.0


def sleep(seconds: float, /) -> None:
    global slept
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    if (slept := slept + seconds) > SLEEP_SECONDS:
        raise TimeoutError(f"The program slept for over {SLEEP_SECONDS} seconds.")
    wit_world.skip(float(seconds))


class EventLoop(asyncio.BaseEventLoop):
    """The usual one waits on sockets."""

    _selector = property(lambda self: self)

    def select(self, timeout: float | None) -> None:
        if timeout != 0:
            sleep(SLEEP_SECONDS + 1 if timeout is None else timeout)

    def _process_events(self, events: None = None) -> None:
        """There are none, apart from timers."""

    _write_to_self = _process_events


time.sleep = sleep  # type: ignore[assignment]
asyncio.new_event_loop = asyncio.events.new_event_loop = EventLoop
# Each interpreter starts with a call of `seed()`, and fetching random bytes would take it 5 ms.
random.seed = lambda a=0, version=2, seed=random.seed: seed(a, version)  # type: ignore[misc]
sys.maxsize = 2**63 - 1  # programs use it as "larger than any number"
sys.stdin, sys.stdout, sys.stderr = io.StringIO(), program.Discard(), program.Discard()
sys.argv = ["program.py"]
served = program.Program()
gc.freeze()  # or each interpreter's first collection would walk the whole library


def as_utf8(text: str) -> str:
    return text.encode(errors="replace").decode()


class WitWorld(wit_world.WitWorld):
    def run(self, code: str) -> tuple[str, str]:
        random.seed(0)
        sys.stdout = output = Output()
        error = ""
        try:
            exec(code, vars(program.new_module("__main__")))
        except BaseException as raised:
            if not (isinstance(raised, SystemExit) and not raised.code):
                error = program.describe(raised)[:OUTPUT_CHARACTERS]
        return as_utf8(output.getvalue()), as_utf8(error)

    def answer(self, request: str) -> str:
        return served.answer(request)

    def test(self, plan: str) -> str:
        random.seed(0)
        return as_utf8(tester.first_failure(wit_world.ask, **json.loads(plan)))
