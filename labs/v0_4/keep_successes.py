"""Exercise keep_successes, from notebooks/v0_4_3_best_of_n.ipynb.

Check it:  pytest labs/v0_4 -k keep_successes
Stuck?     agentrl-lab hint keep_successes
"""


def keep_successes(rewards: list[list[float]], threshold: float, most: int) -> list[list[int]]:
    """Which replies rejection sampling trains on.

    Args:
        rewards: for each prompt, the rewards of its replies.
        threshold: a reply is a success if its reward is at least this.
        most: how many successes one prompt may keep, so that easy prompts do not fill the data.

    Returns:
        For each prompt, the positions of its kept replies: the highest reward first, and the
        earlier of two equal rewards first. A prompt with no success has an empty list.
    """
    raise NotImplementedError  # Replace this line with your code.
