"""Exercise verify_integer, from notebooks/v0_4_2_reward_hacking.ipynb.

Check it:  pytest labs/v0_4 -k verify_integer
Stuck?     agentrl-lab hint verify_integer
"""

import re

from agentrl_lab.rewards.shaping import formatted_answer


def verify_integer(response: str, truth: int) -> bool:
    """Whether a reply keeps to the format and states exactly this whole number.

    The x that `formatted_answer` finds must be digits 0 to 9 with perhaps a minus sign before
    them, and nothing else. Leading zeros do no harm. No reply may make this function raise, as
    Python's `int` does for thousands of digits. So return False for any x over 100 characters.
    """
    raise NotImplementedError  # Replace this line with your code.
