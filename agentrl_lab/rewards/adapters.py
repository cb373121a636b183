"""Make a `Reward` of a function that was written for us, TRL, verl or OpenRLHF, or of a model."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import unpack
from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message
from agentrl_lab.rewards.protocol import Attempt, Reward, is_finite_number, one_attempt, then
from agentrl_lab.tools.reading import split_calls

Function = Callable[..., Any]
Adapter = Callable[[Function, Sequence[Attempt]], Any]


def as_reward(given: Any, name: str = "", weight: float = 1.0, kind: str = "") -> Reward:
    """A function is known by its arguments. Failing that, `kind` says whose contract it keeps.

    An object with the method `score_attempts`, such as a reward model, is given the whole batch.
    """
    if isinstance(given, Reward):
        return replace(given, weight=weight * given.weight)
    name = name or getattr(given, "__name__", type(given).__name__)
    if batched := getattr(given, "score_attempts", None):
        return Reward(name, batched, weight, is_async=inspect.iscoroutinefunction(batched))
    if not callable(given):
        raise UserError(f"A reward must be a function or a reward model, not {given!r:.60}.")
    adapter = ADAPTERS[kind_of(given) or kind or "ours"]
    is_async = any(map(inspect.iscoroutinefunction, (given, type(given).__call__)))
    is_trls = adapter is _trl
    return Reward(name, partial(adapter, given), weight, is_trls, is_async, may_abstain=is_trls)


def kind_of(function: Function) -> str:
    marks = {"completions": "trl", "solution_str": "verl", "queries": "openrlhf"}
    marks |= dict.fromkeys(["completion_ids", "environments", "trainer_state"], "trl")
    return next((kind for mark, kind in marks.items() if mark in _arguments(function)), "")


def _trl(function: Function, attempts: Sequence[Attempt]) -> Any:
    """One call for the whole batch, as TRL makes it."""
    rows = [original_row(attempt.task) for attempt in attempts]
    keys = dict.fromkeys(key for row in rows for key in row)
    offered: dict[str, Any] = {str(key): [row.get(key) for row in rows] for key in keys}
    offered["prompts"] = prompts = offered.pop("prompt")
    offered["completions"] = [
        _written(attempt) if isinstance(prompt, str) else [*map(_as_trls, _after_prompt(attempt))]
        for attempt, prompt in zip(attempts, prompts, strict=True)
    ]
    offered["completion_ids"] = [list(attempt.completion_ids) for attempt in attempts]
    if any(environments := [getattr(attempt.env, "trl_environment", None) for attempt in attempts]):
        offered["environments"] = environments
    offered |= dict.fromkeys(("log_extra", "log_metric"), lambda *_, **__: None)
    step, steps = attempts[0].step, attempts[0].steps
    offered["trainer_state"] = SimpleNamespace(global_step=step, max_steps=steps)
    if not inspect.getfullargspec(function).varkw:
        offered = {key: value for key, value in offered.items() if key in _arguments(function)}
    return then(function(**offered), list)


def _verl(function: Function, attempts: Sequence[Attempt]) -> Any:
    def as_ours(result: Any) -> list[Any]:
        if not isinstance(result, dict):
            return [result]
        logs = {key: v for key, v in result.items() if key != "score" and is_finite_number(v)}
        return [logs | {"reward": result["score"]}]

    row = original_row(task := attempts[0].task)
    given = unpack(row.get("reward_model"))
    # verl counts the prompt, each reply and what is read between two replies.
    added = {"num_turns": 2 * len(attempts[0].replies), "rollout_reward_scores": {}}
    result = function(
        data_source=row.get("data_source", task.data_source),
        solution_str=_written(attempts[0]),
        ground_truth=given["ground_truth"] if isinstance(given, dict) else task.ground_truth,
        extra_info=dict(unpack(row.get("extra_info")) or {}) | added,
    )
    return then(result, as_ours)


def _openrlhf(function: Function, attempts: Sequence[Attempt]) -> Any:
    """Both texts keep their control tokens, and the query includes the prompt."""

    def as_ours(result: Any) -> list[Any]:
        if not (isinstance(result, dict) and "rewards" in result):
            raise TypeError(f"it must return a dict with 'rewards', not {result!r:.80}")
        logs = {"score": result.get("scores"), **(result.get("extra_logs") or {})}
        logs = {f"log/{key}": _only(value) for key, value in logs.items()}
        numbers = {key: value for key, value in logs.items() if is_finite_number(value)}
        return [numbers | {"reward": _only(result["rewards"])}]

    (one,) = attempts
    query, prompt = one.decode([*one.prompt_ids, *one.completion_ids]), one.decode(one.prompt_ids)
    return then(function([query], [prompt], [one.task.ground_truth]), as_ours)


ADAPTERS: dict[str, Adapter] = {
    "ours": one_attempt,
    "trl": _trl,
    "verl": _verl,
    "openrlhf": _openrlhf,
}


def original_row(task: Task) -> dict[str, Any]:
    """The row as its file had it, with the `prompt` that TRL and verl expect."""
    messages = [*task.history, {"role": "user", "content": task.query}]
    answers = dict.fromkeys(("ground_truth", "answer", "solution"), task.ground_truth)
    return {"prompt": messages, **(task.row or answers | dict(task.info))}


def _arguments(function: Function) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _after_prompt(attempt: Attempt) -> list[Message]:
    """From the model's first reply on."""
    if (chat := attempt.returned_chat) is not attempt.messages:
        return chat[-1:]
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


def _only(value: Any) -> Any:
    """The one number in a list, array or tensor."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return _only(value[0]) if isinstance(value, list | tuple) and len(value) == 1 else value
