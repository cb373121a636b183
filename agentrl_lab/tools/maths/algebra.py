"""Send SymPy what fractions cannot settle. It runs in a worker process, and is given only trees.

Starting a worker can take seconds, so whatever is plainly too large is refused here first.
"""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

from agentrl_lab.tools.maths.numerals import show_number, show_rounded
from agentrl_lab.tools.maths.vocabulary import CONSTANTS, FUNCTIONS, Tree
from agentrl_lab.utils.worker import Worker

TIME_LIMIT = 0.9  # seconds of processor time for one call
MAX_DEGREE = 100
MAX_EXPONENT = 10_000
_worker = Worker(Path(__file__).with_name("algebra_worker.py"))

IN_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in FUNCTIONS if hasattr(math, name)},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"^": math.pow, "abs": abs, "min": min, "max": max},
}


def simplify(tree: Tree) -> str:
    return _show(_ask("simplify", [tree]))


def solve(trees: list[Tree]) -> str:
    """The real values that make every tree zero, such as `x = 1, y = 2 or x = 2, y = 1`."""
    reply = _ask("solve", trees)
    if isinstance(reply, str):  # a verdict, such as "No real solution"
        return reply
    solutions, are_all = reply
    each = (", ".join(f"{name} = {_show(v)}" for name, v in one.items()) for one in solutions)
    return " or ".join(each) + ("" if are_all else " (there may be others)")


def _ask(task: str, trees: list[Tree]) -> Any:
    for tree in trees:
        _estimate(tree)
        _degree(tree)
    reply = _worker.ask(task, list(map(_as_json, trees)), seconds=TIME_LIMIT)
    if reply is None:
        raise TimeoutError(f"no result after {TIME_LIMIT:g} s")
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply["result"]


def _estimate(tree: Tree) -> float:
    """A rough value, or NaN if unknown. Floats overflow at once on the likes of pi^pi^pi^pi."""
    if isinstance(tree, Fraction):
        return float(tree)
    if isinstance(tree, str):
        return getattr(math, tree) if tree in CONSTANTS else math.nan
    name, values = tree[0], list(map(_estimate, tree[1:]))
    # 0.5^(10^9) is no trouble to a float, but written exactly it is as long as 2^(10^9).
    ends_in_exponent = name in ("^", "exp") or (name == "round" and len(values) == 2)
    if ends_in_exponent and abs(values[-1]) > MAX_EXPONENT:
        raise OverflowError
    try:
        value = float(IN_FLOATS[name](*values)) if name in IN_FLOATS else math.nan
    except (ValueError, ZeroDivisionError):  # this may be rounding error, so SymPy decides
        return math.nan
    if math.isinf(value):
        raise OverflowError
    return value


def _degree(tree: Tree) -> float:
    """The highest power of the variables that multiplying out could give. Refuses a large one."""
    if not isinstance(tree, tuple):
        return int(isinstance(tree, str) and tree not in CONSTANTS)
    degrees = list(map(_degree, tree[1:]))
    if tree[0] == "^" and isinstance(tree[2], Fraction):
        degree = degrees[0] * abs(float(tree[2]))
    else:
        degree = sum(degrees) if tree[0] in ("*", "/") else max(degrees)
    if degree > MAX_DEGREE:
        raise OverflowError
    return degree


def _as_json(tree: Tree) -> Any:
    if isinstance(tree, Fraction):
        return ["fraction", tree.numerator, tree.denominator]
    return tree if isinstance(tree, str) else [tree[0], *map(_as_json, tree[1:])]


def _show(value: list[Any]) -> str:
    kind, *parts = value
    if kind == "fraction":
        return show_number(Fraction(*parts))
    return show_rounded(Decimal(*parts)) if kind == "decimal" else parts[0]
