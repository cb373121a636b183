"""Estimators and policy losses by name, the built-in ones and a user's own alike."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from agentrl_lab.algos.estimators import ESTIMATORS, Estimator
from agentrl_lab.algos.losses import cispo_loss, clipped_policy_loss
from agentrl_lab.errors import UserError
from agentrl_lab.utils.objects import readable
from agentrl_lab.utils.plugins import describe_users_failure, is_users_code, load_function

# (log_probs, old_log_probs, advantages, mask, algo) -> each token's loss. The four tensors and the
# result are (rows, tokens). `mask` is true on actions, and `algo` is that section of the config.
PolicyLoss = Callable[[Tensor, Tensor, Tensor, Tensor, Any], Tensor]

POLICY_LOSSES: dict[str, PolicyLoss] = {
    "ppo": lambda new, old, advantages, mask, algo: clipped_policy_loss(
        new, old, advantages, *algo.clip_range
    ),
    "cispo": lambda new, old, advantages, mask, algo: cispo_loss(
        new, old, advantages, *algo.clip_range
    ),
}
_BUILT_IN = {*ESTIMATORS, *POLICY_LOSSES}


def register_estimator(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Let `algo.estimator` name this function from rewards to advantages, (groups, episodes)."""
    name = _own_name(function)
    ESTIMATORS[name] = Estimator(name, _checked(function))
    return function


def register_policy_loss(function: PolicyLoss) -> PolicyLoss:
    """Let `algo.loss` name this function."""
    POLICY_LOSSES[_own_name(function)] = _checked(function)
    return function


def known_method(name: str, table: Mapping[str, object]) -> str:
    if name in table or is_users_code(name):
        return name
    raise ValueError(f"give one of {', '.join(map(repr, table))}, or a Python file")


def find_estimator(name: str) -> Estimator:
    """A user's file is not run until its estimator is, so that reading a config runs no code."""
    if name in ESTIMATORS:
        return ESTIMATORS[name]
    return Estimator(
        readable(name), lambda rewards: _checked(load_function(name, "estimator"))(rewards)
    )


def find_policy_loss(name: str) -> PolicyLoss:
    return POLICY_LOSSES.get(name) or _checked(load_function(name, "policy_loss"))


def _own_name(function: Callable[..., Tensor]) -> str:
    if function.__name__ in _BUILT_IN:
        raise UserError(f"'{function.__name__}' is built in. Give your function another name.")
    return function.__name__


def _checked(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A result of another shape would be broadcast, and so train on the wrong numbers."""
    name = getattr(function, "__name__", type(function).__name__)

    def call(first: Tensor, *others: Any) -> Tensor:
        try:
            result = function(first, *others)
        except (Exception, SystemExit) as error:
            raise UserError(f"Your {name} failed. {describe_users_failure(error)}") from error
        if not isinstance(result, Tensor) or result.shape != first.shape:
            got = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise UserError(
                f"Your {name} must return a tensor of shape {tuple(first.shape)}, not {got}."
            )
        return result

    return call
