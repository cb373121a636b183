"""Exercise code_turn, from notebooks/v0_5_7_code.ipynb.

Check it:  pytest labs/v0_5 -k code_turn
Stuck?     agentrl-lab hint code_turn
"""

from agentrl_lab.envs.protocol import Turn
from agentrl_lab.envs.single_turn import SEAT


def code_turn(
    visible_failure: str, hidden_failure: str, n_attempts: int, attempts: int, retry_factor: float
) -> Turn:
    """The code environment's move, after a program has been tested.

    If a visible test failed and an attempt is left, the seat `SEAT` is asked again with a list of
    one message, `{"role": "user", "content": visible_failure}`. That turn has no reward or scores.

    Otherwise the episode ends. The agent must learn nothing about the hidden tests, not even by
    getting another attempt. A program that passes both sets is correct, and earns 1, multiplied by
    `retry_factor` for each attempt after the first. Any other earns 0. The scores, each 1 or 0, are
    `accuracy` (correct), `visible_rate` (passes the visible tests), `overfit_rate` (passes only
    those) and `mended_rate` (correct, but not in the first attempt).

    Args:
        visible_failure: how a test in the prompt failed, or "" if all passed.
        hidden_failure: the same for the tests that the agent never sees.
        n_attempts: the programs so far, this one included.
        attempts: the most that are allowed.
    """
    raise NotImplementedError  # Replace this line with your code.
