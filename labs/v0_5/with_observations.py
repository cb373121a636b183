"""Exercise with_observations, from notebooks/v0_5_5_search.ipynb.

Check it:  pytest labs/v0_5 -k with_observations
Stuck?     agentrl-lab hint with_observations
"""


def with_observations(actions: list[bool]) -> list[bool]:
    """The wrong mask, for an experiment: it also trains what the environment said between replies.

    It is true from the first action to the last. The prompt before them stays false, and so does
    anything after them.

    Args:
        actions: true where the model wrote the token. There may be none. Leave it unchanged.

    Returns:
        A list of the same length.
    """
    raise NotImplementedError  # Replace this line with your code.
