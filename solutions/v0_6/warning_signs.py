"""Exercise warning_signs, from notebooks/v0_6_7_openrlhf_agents.ipynb.

Check it:  pytest labs/v0_6 -k warning_signs
Stuck?     agentrl-lab hint warning_signs
"""

import math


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
