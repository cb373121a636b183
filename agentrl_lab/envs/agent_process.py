"""What a process needs in order to run many copies of an agent that was written to run alone."""

import ast
import inspect
import os
import sys
import textwrap
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from urllib.request import getproxies

from agentrl_lab.errors import UserError
from agentrl_lab.utils.python_text import UNREADABLE, parse

FILES_EACH = 8  # an episode's event loop, both ends of a connection, and a few of the agent's own
FILES_SPARE = 64
printed: ContextVar[list[str] | None] = ContextVar("printed", default=None)
_running = 0


def prepare_variables() -> None:
    """Before the agent's file is loaded, since some frameworks read them on import."""
    os.environ.setdefault("OPENAI_AGENTS_DISABLE_TRACING", "1")  # or every episode goes to OpenAI
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if direct != "*" and "127.0.0.1" not in direct.split(",") and getproxies():
        _keep_system_proxies()
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{direct},127.0.0.1".lstrip(",")


def _keep_system_proxies() -> None:
    """Python stops reading the settings of Windows or macOS once any such variable is set."""
    for scheme, address in getproxies().items():
        os.environ.setdefault(f"{scheme}_proxy", address)


def most_at_once(wanted: int) -> int:
    """As many episodes as the limit on open files allows. macOS sets it to 256."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 4096:
        soft = 4096 if hard == resource.RLIM_INFINITY else min(4096, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return min(wanted, max(1, (soft - FILES_SPARE) // FILES_EACH)) if soft > 0 else wanted


def require_a_return(agent: Callable[..., Any]) -> None:
    with suppress(OSError, TypeError, *UNREADABLE):
        function = parse(textwrap.dedent(inspect.getsource(agent))).body[0]
        returns = any(isinstance(n, ast.Return) and n.value for n in ast.walk(function))
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) and not returns:
            raise UserError(f"The agent's `{function.name}` must return the reply to be rewarded.")


class _Stdout:
    """Sends what an agent prints to its episode. Some frameworks print a page for each step."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def write(self, text: str) -> int:
        if (own := printed.get()) is None:
            return int(self.real.write(text))
        own.append(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


def count_agents(change: int) -> None:
    """Prints are diverted while any agent runs, which may be after its episode has ended."""
    global _running
    _running += change
    real = sys.stdout.real if isinstance(sys.stdout, _Stdout) else sys.stdout
    sys.stdout = _Stdout(real) if _running else real
