"""A reward function that was written for OpenRLHF, as one of ours."""

from typing import Any

from agentrl_lab.rewards.registry import Attempt, Reward, is_finite_number


def as_reward(function: Any, file: str, query: str, prompt: str) -> Reward:
    """For one sample. Both texts keep their control tokens, and the query includes the prompt."""

    def reward_func(attempt: Attempt) -> dict[str, Any]:
        result = function([query], [prompt], [attempt.task.ground_truth])
        if not (isinstance(result, dict) and "rewards" in result):
            raise TypeError(f"it must return a dict with 'rewards', not {result!r:.80}")
        logs = {"score": result.get("scores"), **(result.get("extra_logs") or {})}
        logs = {f"log/{key}": _only(value) for key, value in logs.items()}
        numbers = {key: value for key, value in logs.items() if is_finite_number(value)}
        return numbers | {"reward": _only(result["rewards"])}

    reward_func.__name__ = f"reward_func in {file}"
    return reward_func


def _only(value: Any) -> Any:
    """The one number in a list, array or tensor."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return _only(value[0]) if isinstance(value, list | tuple) and len(value) == 1 else value
