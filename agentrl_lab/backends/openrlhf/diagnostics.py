"""Checks for a run on OpenRLHF: of an agent's rollouts before it, and of its log during it."""

import math
import re
from typing import Any

from agentrl_lab.exercise import exercise

# The lowest and highest usual value of some metrics, for rewards from 0 to 1. These limits are
# starting points that we chose, and are not OpenRLHF's.
USUAL_LIMITS = {
    "group_reward_std": (0.05, math.inf),
    "rollout/truncated_rate": (0.0, 0.2),
    "vllm_kl": (-0.05, 0.05),
    "ppo_clip_ratio": (0.0, 0.2),
    "actor_grad_norm": (1e-6, math.inf),
}


@exercise("v0_6")
def rollout_faults(rollout: dict[str, Any], max_length: int) -> list[str]:
    """The rules of OpenRLHF's agent contract that one result of `execute` breaks.

    - "too long": it has more than `max_length` tokens.
    - "no actions": it has no action range.
    - "ranges": a range (start, end) is empty or backwards, holds the first token, goes past the
      last token, or starts before the previous range ends. As in a slice, `end` is not included.
    - "log-probs": the log-probabilities are not None, and there is not one for each token.
    - "reward": the reward is not a finite Python float. An int or None is a fault too.

    Args:
        rollout: has "observation_tokens" (a list of ids), "action_ranges" (a list of pairs),
            "rollout_log_probs" (a list, or None) and "reward". Leave it unchanged.

    Returns:
        The names of the broken rules, each once, in the order above.
    """
    count, ranges = len(rollout["observation_tokens"]), rollout["action_ranges"]
    log_probs, reward = rollout["rollout_log_probs"], rollout["reward"]
    earliest, in_order = 1, True
    for start, end in ranges:
        in_order = in_order and earliest <= start < end <= count
        earliest = end
    broken = {
        "too long": count > max_length,
        "no actions": not ranges,
        "ranges": not in_order,
        "log-probs": log_probs is not None and len(log_probs) != count,
        "reward": not (isinstance(reward, float) and math.isfinite(reward)),
    }
    return [name for name, is_broken in broken.items() if is_broken]


@exercise("v0_6")
def read_steps(log: str) -> dict[int, dict[str, float]]:
    """The metrics of each training step in OpenRLHF's printed output.

    A step's line holds `Global step 3: {'reward': 0.5, 'timing/broadcast': 1e-05}`, with any text
    before and after it. A name is in single quotes, and holds no quote or brace. A value is text
    that `float` accepts, which includes nan, inf and -inf.

    Ignore all other lines, and a step's line that was cut off before its closing brace. A resumed
    run repeats steps. Keep only the later line of such a step.

    Returns:
        For each step's number, its metrics by name.
    """
    steps = {}
    for line in log.splitlines():
        if found := re.search(r"Global step (\d+): \{(.*?)\}", line):
            pairs = re.findall(r"'([^']+)': ([^,]+)", found[2])
            steps[int(found[1])] = {name: float(value) for name, value in pairs}
    return steps


@exercise("v0_6")
def warning_signs(
    steps: dict[int, dict[str, float]], limits: dict[str, tuple[float, float]], patience: int
) -> dict[str, int]:
    """The metrics that went wrong, each with the first step at which that could be known.

    A metric goes wrong when it has been outside its limits `patience` times in a row. A value
    that is nan or infinite is wrong at once, even in a metric with no limits. A step that lacks a
    metric neither adds to that metric's count nor resets it.

    Args:
        steps: as `read_steps` returns them, but in any order. Leave it unchanged.
        limits: (low, high) for some metrics. A value equal to a limit is inside.
        patience: at least 1.
    """
    signs: dict[str, int] = {}
    in_a_row: dict[str, int] = {}
    for step in sorted(steps):
        for name, value in steps[step].items():
            low, high = limits.get(name, (-math.inf, math.inf))
            in_a_row[name] = 0 if low <= value <= high else in_a_row.get(name, 0) + 1
            if in_a_row[name] >= patience or not math.isfinite(value):
                signs.setdefault(name, step)
    return signs
