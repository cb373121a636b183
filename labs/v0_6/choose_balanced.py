"""Exercise choose_balanced, from notebooks/v0_6_4_dynamic_sampling.ipynb.

Check it:  pytest labs/v0_6 -k choose_balanced
Stuck?     agentrl-lab hint choose_balanced
"""

from agentrl_lab.rollout.trajectory import Episode


def choose_balanced(pool: list[Episode], keep: int, threshold: float) -> list[Episode]:
    """Keep `keep` of one task's episodes: half successes and half failures, as nearly as can be.

    A success has a `reward` above `threshold`. If there are too few of one kind, take more of the
    other. If the pool has fewer than `keep`, all are kept. Of each kind take the earliest, since
    choosing by reward would add a bias of its own.

    Args:
        pool: in the order played. Leave it unchanged.
        keep: an even number, at least 2.

    Returns:
        The kept successes and then the kept failures, each in the pool's order.
    """
    raise NotImplementedError  # Replace this line with your code.
