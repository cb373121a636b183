"""What graded tests are written with: comparisons whose failures read as advice."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agentrl_lab.course.grading import Mistake, Wrong

DATA = (list, tuple, np.ndarray, Tensor)


def require(condition: object, message: str) -> None:
    if not condition:
        raise Wrong(message)


def expect(
    got: Any, want: Any, case: str, mistakes: Mapping[str, Any] | None = None, atol: float = 1e-4
) -> None:
    """Require `got` to equal `want`, whether they are numbers, lists, arrays or tensors.

    Args:
        case: the input, in words that complete "For …".
        mistakes: well-known errors, each with the value that it would give here.
    """
    require(got is not None, f"For {case}, you returned None. Is a `return` missing?")
    actual, wanted = _numbers(got), _numbers(want)
    if _close(actual, wanted, atol):
        return
    seen = f"For {case}, expected {_show(wanted)} but got {_show(actual)}."
    for mistake, value in (mistakes or {}).items():
        if _close(actual, _numbers(value), atol):
            raise Mistake(f"{mistake} {seen}")
    if actual.shape != wanted.shape:
        raise Wrong(f"For {case}, expected shape {wanted.shape} but got {actual.shape}.")
    raise Wrong(seen)


def expect_equal(got: Any, want: Any, case: str, mistakes: Mapping[str, Any] | None = None) -> None:
    """As `expect`, for texts, messages and lists of uneven length."""
    require(got is not None, f"For {case}, you returned None. Is a `return` missing?")
    if got == want:
        return
    seen = f"For {case}, expected {want!r:.400} but got {got!r:.400}."
    for mistake, value in (mistakes or {}).items():
        if got == value:
            raise Mistake(f"{mistake} {seen}")
    raise Wrong(seen)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the learner's function. It must leave its arguments alone and answer in their kind."""
    copies = [_snapshot(argument) for argument in arguments]
    result = function(*arguments)
    names = [*inspect.signature(function).parameters, *["an argument"] * len(arguments)]
    for name, argument, before in zip(names, arguments, copies, strict=False):
        if _snapshot(argument) != before:
            raise Mistake(f"You changed {name} in place. Work on a copy of it.")
    # A list of the right numbers would pass here and then break the code that calls it.
    for kind, label in (Tensor, "a torch tensor"), (np.ndarray, "a NumPy array"):
        wrong_kind = isinstance(result, DATA) and not isinstance(result, kind)
        if isinstance(arguments[0], kind) and wrong_kind:
            raise Mistake(f"You returned a {type(result).__name__}. Return {label}.")
    return result


def _snapshot(argument: Any) -> str | None:
    if not isinstance(argument, DATA):
        return None
    return repr(argument if isinstance(argument, list | tuple) else argument.tolist())


def trainable(*values: float) -> Tensor:
    """A tensor that collects a gradient."""
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)


def gradient(result: Any, tensor: Tensor) -> Tensor:
    """The gradient of the sum of `result` with respect to `tensor`; zeros if none reaches it."""
    if not (isinstance(result, Tensor) and result.requires_grad):
        raise Mistake(
            "Your result carries no gradient, so nothing could learn from it. "
            "Stay in torch: .item(), float(), NumPy and torch.tensor(...) all cut the graph."
        )
    found = torch.autograd.grad(result.sum(), tensor, retain_graph=True, allow_unused=True)[0]
    return torch.zeros_like(tensor) if found is None else found


def _numbers(value: Any) -> np.ndarray:
    try:
        return np.array(value.tolist() if isinstance(value, Tensor) else value, dtype=float)
    except (TypeError, ValueError, RuntimeError):
        raise Wrong(f"Expected numbers, but got {value!r:.80}.") from None


def _close(a: np.ndarray, b: np.ndarray, atol: float) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=atol, equal_nan=True)


def _show(numbers: np.ndarray) -> str:
    if numbers.ndim == 0:
        return f"{numbers + 0.0:.5g}"  # adding 0 turns -0 into 0
    return f"[{', '.join(map(_show, numbers[:8]))}{', ...' if len(numbers) > 8 else ''}]"
