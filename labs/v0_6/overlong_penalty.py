"""Exercise overlong_penalty, from notebooks/v0_6_3_length.ipynb.

Check it:  pytest labs/v0_6 -k overlong_penalty
Stuck?     agentrl-lab hint overlong_penalty
"""


def overlong_penalty(n_tokens: int, limit: int, buffer: int) -> float:
    """DAPO's soft limit on length, to be added to the reward.

    It is 0 up to `limit - buffer` tokens, falls in a straight line to -1 at `limit`, and stays -1.

    Args:
        n_tokens: those that the model wrote.
        buffer: from 1 to `limit`.
    """
    raise NotImplementedError  # Replace this line with your code.
