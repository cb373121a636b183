"""From a setting such as `answer + 0.1*format - 0.002*length` to the rewards that it names."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentrl_lab.errors import UserError, suggest
from agentrl_lab.lm.loading import BUNDLED
from agentrl_lab.rewards.adapters import as_reward, kind_of
from agentrl_lab.rewards.protocol import Reward
from agentrl_lab.rewards.registry import REWARDS
from agentrl_lab.utils.objects import Code, name_of
from agentrl_lab.utils.plugins import find_function, is_users_code, load_module
from agentrl_lab.utils.settings import expand_home

# What each framework calls the function in a reward file.
KINDS = {"reward_func": "openrlhf", "reward": "ours", "compute_score": "verl"}
_WEIGHT = r"(?:\d+\.?\d*|\.\d+)(?:[eE]-?\d+)?"
# Names have hyphens in them, so a minus starts a part only before a weight or after a space.
_BETWEEN_PARTS = re.compile(rf"\+|(?<=\s)(?=-)|(?<![\d.][eE])(?=-\s*{_WEIGHT}\s*\*)")
_PART = re.compile(rf"(?P<minus>-)?\s*(?:(?P<weight>{_WEIGHT})\s*\*\s*)?(?P<name>[^*\s-][^*]*)")


def parse_reward(reward: Code | None) -> dict[str, float]:
    """Each part's name and weight."""
    if (text := name_of(reward)) is None:
        return {}
    if text and "*" not in text and expand_home(text).exists():
        return {text: 1.0}  # a path, whatever signs are in it
    weights: dict[str, float] = {}
    for piece in filter(None, map(str.strip, _BETWEEN_PARTS.split(text))):
        if not (part := _PART.fullmatch(piece)):
            raise UserError(f"reward={text}: cannot read '{piece}'. Write as in answer+0.1*format.")
        if part["name"] in weights:
            raise UserError(f"reward={text} names {part['name']} twice.")
        weights[part["name"]] = float(part["weight"] or 1) * (-1 if part["minus"] else 1)
    if not weights:
        raise UserError("reward is empty. Name one, such as answer.")
    return weights


def load_rewards(reward: Code | None, load_judge: Callable[[str], Any]) -> list[Reward]:
    """`load_judge` gives the model or judge that a name stands for, or None if there is none."""
    if callable(reward):
        return [as_reward(reward)]
    rewards = []
    for name, weight in parse_reward(reward).items():
        if is_users_code(name):
            kind, found = reward_in_file(name)
        else:
            kind, found = "", REWARDS.get(name) or load_judge(name)
        if found is None:
            raise UserError(f"There is no reward called '{name}'. {suggest(name, REWARDS)}")
        rewards.append(as_reward(found, name, weight, kind))
    return rewards


def names_a_model(part: str) -> bool:
    if is_users_code(part) or part in REWARDS:
        return False
    return part in BUNDLED or Path(part).is_dir() or len(Path(part).parts) > 1


def reward_in_file(name: str) -> tuple[str, Callable[..., Any]]:
    """Whose contract it keeps, and the function. One for TRL may have any name."""
    module = load_module(name)
    own = [f for _, f in inspect.getmembers(module, inspect.isfunction)]
    own = [f for f in own if f.__module__ == module.__name__ and not f.__name__.startswith("_")]
    for_trl = [function for function in own if kind_of(function) == "trl"]
    if not for_trl:  # as after `from trl.rewards import accuracy_reward`
        others = [v for name, v in vars(module).items() if callable(v) and name[0] != "_"]
        for_trl = [each for each in others if not inspect.isclass(each) and kind_of(each) == "trl"]
    has_another = any(f.__name__ in KINDS and f not in for_trl for f in own)
    if hasattr(module, "reward") or has_another or not for_trl:
        found, function = find_function(name, *KINDS)
        return kind_of(function) or KINDS[found], function
    if len(for_trl) > 1:
        listed = ", ".join(getattr(function, "__name__", "?") for function in for_trl)
        raise UserError(f"{name} defines {listed}. Choose one there, as in `reward = NAME`.")
    return "trl", for_trl[0]
