"""Test a program with two interpreters: one for it, and one for the tests.

Only calls and their results pass between them. So a program cannot read or change its tests, and
only the tests' interpreter can say that they passed.
"""

import json
from contextlib import ExitStack, closing
from typing import Any

from agentrl_lab.tools.sandbox import Sandbox
from agentrl_lab.tools.sandbox.build import GUEST
from agentrl_lab.tools.sandbox.interpreter import Ended, Interpreter, slots

MOST_REPLAYS = 500


def run_tests(plan: dict[str, Any], sandbox: Sandbox | None = None) -> str:
    """The first failure, or "". `plan` has the arguments of `first_failure` in `guest/tester.py`.

    Args:
        sandbox: a user's own, for the program.
    """
    faults: list[Exception] = []

    def ask(request: str) -> str:
        try:
            return str(program.call("answer", request))
        except Ended as cause:
            return f"!{cause}"
        except Exception as fault:  # of the user's sandbox, which must not pass for the program's
            faults.append(fault)
            return "!"

    with slots, ExitStack() as stack:
        tester = stack.enter_context(closing(Interpreter(ask)))
        program = Replayed(sandbox) if sandbox else stack.enter_context(closing(Interpreter()))
        try:
            failure = str(tester.call("test", json.dumps(plan)))
        except Ended as cause:
            failure = str(cause)
    if faults:
        raise faults[0]
    return failure


class Replayed:
    """A sandbox that runs whole programs keeps no state, so each request repeats the earlier."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.requests = sandbox, list[str]()
        self.source = (GUEST / "program.py").read_text(encoding="utf-8")

    def call(self, name: str, request: str) -> str:
        self.requests.append(request)
        if len(self.requests) > MOST_REPLAYS:
            raise Ended(f"TimeoutError: The tests made over {MOST_REPLAYS} calls.")
        execution = self.sandbox(f"{self.source}\nreplay({self.requests!r})")
        if execution.error:
            raise Ended(execution.error)
        return execution.output.rstrip().rpartition("\n")[2]
