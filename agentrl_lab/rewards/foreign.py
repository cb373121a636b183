"""Reward functions that were written for TRL or verl, recognised by their arguments."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import unpack
from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message
from agentrl_lab.rewards.registry import Attempt, Reward, is_finite_number
from agentrl_lab.tools.reading import split_calls
from agentrl_lab.utils.objects import is_object
from agentrl_lab.utils.plugins import describe_users_failure, find_function, load_module
from agentrl_lab.utils.waiting import settled, wait_for_all

NAMES = ("reward_func", "reward", "compute_score")


def find_users_reward(name: str) -> tuple[str, Callable[..., Any]]:
    """Its contract, and the function. `reward` is ours, and `reward_func` is OpenRLHF's."""
    if is_object(name):
        contract, function = find_function(name, "reward")
    elif hasattr(module := load_module(name), "reward") or not (own := _trl_functions(module)):
        contract, function = find_function(name, *NAMES)
    elif len(own) > 1:
        listed = ", ".join(each.__name__ for each in own)
        raise UserError(f"{name} defines {listed}. Choose one there, as in `reward = NAME`.")
    else:
        return "trl", own[0]
    if "completions" in (arguments := _arguments(function)):
        return "trl", function
    is_verls = "solution_str" in arguments or contract == "compute_score"
    return "verl" if is_verls else contract, function


def _trl_functions(module: Any) -> list[Callable[..., Any]]:
    own = [f for _, f in inspect.getmembers(module, inspect.isfunction)]
    own = [f for f in own if f.__module__ == module.__name__ and not f.__name__.startswith("_")]
    has_another = any(f.__name__ in NAMES and "completions" not in _arguments(f) for f in own)
    return [] if has_another else [f for f in own if "completions" in _arguments(f)]


def _arguments(function: Callable[..., Any]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def original_row(task: Task) -> dict[str, Any]:
    """The row as its file had it, with the `prompt` that TRL and verl expect."""
    messages = [*task.history, {"role": "user", "content": task.query}]
    answers = dict.fromkeys(("ground_truth", "answer", "solution"), task.ground_truth)
    return {"prompt": messages, **(task.row or answers | dict(task.info))}


def verl_reward(compute_score: Callable[..., Any]) -> Reward:
    def call(attempt: Attempt) -> Any:
        row, task = original_row(attempt.task), attempt.task
        given = unpack(row.get("reward_model"))
        return compute_score(
            data_source=row.get("data_source", task.data_source),
            solution_str=_written(attempt),
            ground_truth=given["ground_truth"] if isinstance(given, dict) else task.ground_truth,
            extra_info=dict(unpack(row.get("extra_info")) or {}),
        )

    def as_ours(result: Any) -> Any:
        if not isinstance(result, dict):
            return result
        logs = {key: value for key, value in result.items() if is_finite_number(value)}
        return {key: v for key, v in logs.items() if key != "score"} | {"reward": result["score"]}

    async def later(attempt: Attempt) -> Any:
        return as_ours(await call(attempt))

    def now(attempt: Attempt) -> Any:
        return as_ours(call(attempt))

    reward = later if inspect.iscoroutinefunction(compute_score) else now
    reward.__name__ = getattr(compute_score, "__name__", "compute_score")
    return reward


def trl_rewards(
    function: Callable[..., Any], attempts: Sequence[Attempt], ids: Sequence[list[int]]
) -> list[float]:
    """One call for the whole batch, as TRL makes it. A None counts as 0, as it does there."""
    rows = [original_row(attempt.task) for attempt in attempts]
    keys = dict.fromkeys(key for row in rows for key in row)
    columns: dict[str, list[Any]] = {str(key): [row.get(key) for row in rows] for key in keys}
    prompts = columns.pop("prompt")
    completions: list[Any] = [
        _written(attempt) if isinstance(prompt, str) else [*map(_as_trls, _after_prompt(attempt))]
        for attempt, prompt in zip(attempts, prompts, strict=True)
    ]
    columns |= {"prompts": prompts, "completions": completions, "completion_ids": list(ids)}
    if any(environments := [getattr(attempt.env, "trl_environment", None) for attempt in attempts]):
        columns["environments"] = environments
    loggers = dict.fromkeys(("log_extra", "log_metric"), lambda *_, **__: None)
    offered, name = columns | loggers | {"trainer_state": None}, getattr(function, "__name__", "")
    if not inspect.getfullargspec(function).varkw:
        offered = {key: value for key, value in offered.items() if key in _arguments(function)}
    try:
        (results,) = wait_for_all([settled(function(**offered))])
        rewards = [0.0 if result is None else result for result in results]
    except (Exception, SystemExit) as error:
        cause = describe_users_failure(error)
        raise UserError(f"The reward function '{name}' failed: {cause}") from error
    if len(rewards) != len(attempts) or not all(map(is_finite_number, rewards)):
        raise UserError(
            f"The reward function '{name}' must return a finite number or None for each of "
            f"{len(attempts)} completions, not {rewards!r:.200}."
        )
    return [*map(float, rewards)]


def _after_prompt(attempt: Attempt) -> list[Message]:
    """From the model's first reply on."""
    places = [n for n, message in enumerate(attempt.messages) if message["role"] == "assistant"]
    return attempt.messages[places[-min(len(places), len(attempt.replies))] :]


def _written(attempt: Attempt) -> str:
    if attempt.final_response is not None:
        return attempt.final_response
    return "\n".join(message["content"] for message in _after_prompt(attempt))


def _as_trls(message: Message) -> dict[str, Any]:
    words, calls = split_calls(message["content"]) if message["role"] == "assistant" else ("", [])
    listed = [{"type": "function", "function": vars(call)} for call in calls]
    return {**message, "content": words, "tool_calls": listed} if calls else dict(message)
