"""A user's own estimators and policy losses."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from agentrl_lab.algos.estimators import ESTIMATORS, Estimator
from agentrl_lab.errors import UserError
from agentrl_lab.utils.plugins import describe_users_failure

LOSSES = ("ppo", "cispo")
POLICY_LOSSES: dict[str, Callable[..., Tensor]] = {}
_BUILT_IN = {*ESTIMATORS, *LOSSES}


def register_estimator(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Let `algo.estimator` name this function from rewards to advantages, (groups, episodes)."""
    ESTIMATORS[_own_name(function)] = Estimator(function.__name__, function)
    return function


def register_policy_loss(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let `algo.loss` name this `f(log_probs, old_log_probs, advantages, mask, algo)`."""
    POLICY_LOSSES[_own_name(function)] = function
    return function


def _own_name(function: Callable[..., Tensor]) -> str:
    if function.__name__ in _BUILT_IN:
        raise UserError(f"'{function.__name__}' is built in. Give your function another name.")
    return function.__name__


def checked(function: Callable[..., Tensor], first: Tensor, *others: Any) -> Tensor:
    """Call it. A result of another shape would be broadcast, and so train on the wrong numbers."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        result = function(first, *others)
    except (UserError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"Your {name} failed. {describe_users_failure(error)}") from error
    if not isinstance(result, Tensor) or result.shape != first.shape:
        got = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise UserError(
            f"Your {name} must return a tensor of shape {tuple(first.shape)}, not {got}."
        )
    return result
