"""Run a model's Python in CPython for WebAssembly, which has no files, network or processes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from agentrl_lab.tools.definition import tool

CODE_CHARACTERS = 100_000
TOO_LONG = f"The program is longer than {CODE_CHARACTERS} characters."


@dataclass(frozen=True)
class Execution:
    """What a program printed, and the error that stopped it, if any, as `TypeError: cause`."""

    output: str
    error: str = ""


Sandbox = Callable[[str], Execution]


def run_python(code: str) -> Execution:
    """Run a program in a new interpreter, which shares nothing with any other."""
    from agentrl_lab.tools.sandbox.interpreter import Ended, Interpreter, slots

    if len(code) > CODE_CHARACTERS:
        return Execution("", TOO_LONG)
    with slots, closing(Interpreter()) as interpreter:
        try:
            return Execution(*interpreter.call("run", code))
        except Ended as cause:
            return Execution("", str(cause))


@tool
def python(code: str) -> str:
    """Run a Python program, and return what it prints.

    Args:
        code: the whole program. Nothing is kept from earlier calls.
    """
    result = run_python(code)
    if result.error:
        return f"Error: {result.error}\n{result.output}".rstrip()
    return result.output.rstrip() or "The program printed nothing."


python.limits_itself = True
