"""One CPython in WebAssembly, which can reach only the few functions that are given to it here.

No limit reads a clock. Work is counted in instructions, called fuel, and time is simulated. So a
program gives the same result on a busy machine as on an idle one.
"""

import functools
import os
import random
import threading
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from wasmtime import Config, Engine, Store, WasmtimeError
from wasmtime.component import Component, Linker

from agentrl_lab.tools.sandbox.build import load_component

FUEL = 3 * 10**10
FUEL_PER_SECOND = 10**10  # about what a laptop does
FUEL_PER_CALL = 5 * 10**5  # of one of our functions, which would otherwise be free
MEMORY_BYTES = 256 * 2**20
CAUSES = {
    "fuel": "TimeoutError: The program did too much work. It may have an endless loop.",
    "stack exhausted": "RecursionError: The calls are nested too deeply.",
    "wasi:cli/exit": "SystemExit: The program ended its process.",
    "wasi:": "OSError: The sandbox has no files, network or processes, and cannot wait.",
    "": "RuntimeError: The program crashed Python.",
}
# Bounds the memory that all the threads' programs take together.
slots = threading.Semaphore(min(8, os.cpu_count() or 1))
_running, _loading = threading.local(), threading.Lock()


class Ended(Exception):
    """The interpreter broke a limit. The text is for the model to read."""


class Interpreter:
    """It keeps its state between calls. `ask` answers the requests of tests that run in it."""

    def __init__(self, ask: Callable[[str], str] = str) -> None:
        with _loading:
            engine, linker, component = _runtime()
        self.ask, self.skipped, self.began, self.rng = ask, 0.0, time.time(), random.Random(0)
        self.store = Store(engine)
        self.store.set_fuel(FUEL)
        self.store.set_limits(memory_size=MEMORY_BYTES)
        self.instance = linker.instantiate(self.store, component)

    def call(self, name: str, text: str) -> Any:
        """One of the exports in `guest/sandbox.wit`."""
        function, outer = self.instance.get_func(self.store, name), getattr(_running, "own", None)
        assert function
        _running.own = self
        try:
            result = function(self.store, text.encode(errors="replace").decode())
            function.post_return(self.store)
        except WasmtimeError as trap:
            reason = str(trap).rpartition("Caused by:")[2]
            raise Ended(next(cause for mark, cause in CAUSES.items() if mark in reason)) from None
        finally:
            _running.own = outer
        return result

    def close(self) -> None:
        self.store.close()

    def _charge(self, fuel: int) -> None:
        if fuel > (left := self.store.get_fuel()):
            raise WasmtimeError("no fuel")
        self.store.set_fuel(left - fuel)

    def _nanoseconds(self) -> int:
        return int(1e9 * (self.skipped + (FUEL - self.store.get_fuel()) / FUEL_PER_SECOND))

    def _date(self) -> SimpleNamespace:
        seconds, rest = divmod(int(self.began) * 10**9 + self._nanoseconds(), 10**9)
        return SimpleNamespace(seconds=seconds, nanoseconds=rest)

    def _skip(self, seconds: float) -> None:
        self.skipped += seconds if 0 < seconds < 1e3 else 0

    def _random_bytes(self, count: int) -> bytes:
        self._charge(count * FUEL_PER_CALL // 100)
        return self.rng.randbytes(count)


# All that a program can call. Every other function of WASI, such as one for sockets, ends it.
GIVEN: dict[str, dict[str, Callable[..., Any]]] = {
    "": {"ask": lambda own, request: own.ask(request), "skip": Interpreter._skip},
    "wasi:clocks/monotonic-clock": {"now": Interpreter._nanoseconds, "resolution": lambda _: 1},
    "wasi:clocks/wall-clock": {"now": Interpreter._date},
    "wasi:random/random": {"get-random-bytes": Interpreter._random_bytes},
    "wasi:cli/environment": {"get-environment": lambda _: [], "get-arguments": lambda _: []},
    "wasi:filesystem/preopens": {"get-directories": lambda _: []},
}


def _for_the_caller(function: Callable[..., Any], store: object, *arguments: Any) -> Any:
    _running.own._charge(FUEL_PER_CALL)
    return function(_running.own, *arguments)


@functools.cache
def _runtime() -> tuple[Engine, Linker, Component]:
    config = Config()
    config.consume_fuel, config.max_wasm_stack = True, 2**20
    engine = Engine(config)
    component, linker = load_component(engine), Linker(engine)
    with linker.root() as root:
        for name, function in GIVEN[""].items():
            root.add_func(name, functools.partial(_for_the_caller, function))
        for interface in component.type.imports(engine):
            if functions := GIVEN.get(interface.partition("@")[0]):
                with root.add_instance(interface) as instance:
                    for name, function in functions.items():
                        instance.add_func(name, functools.partial(_for_the_caller, function))
    linker.define_unknown_imports_as_traps(component)
    return engine, linker, component
