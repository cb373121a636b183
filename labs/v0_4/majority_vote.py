"""Exercise majority_vote, from notebooks/v0_4_3_best_of_n.ipynb.

Check it:  pytest labs/v0_4 -k majority_vote
Stuck?     agentrl-lab hint majority_vote
"""

from collections import Counter


def majority_vote(answers: list[str | None]) -> str | None:
    """The most common answer. Of equally common ones, the one that appears first.

    None stands for a reply that states no answer, and has no vote. Return None if nobody votes.
    """
    raise NotImplementedError  # Replace this line with your code.
