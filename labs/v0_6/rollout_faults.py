"""Exercise rollout_faults, from notebooks/v0_6_7_openrlhf_agents.ipynb.

Check it:  pytest labs/v0_6 -k rollout_faults
Stuck?     agentrl-lab hint rollout_faults
"""

import math
from typing import Any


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
    raise NotImplementedError  # Replace this line with your code.
