"""What to try before RL: sample several replies, and choose among them."""

import math
from collections import Counter

from agentrl_lab.exercise import exercise


@exercise("v0_4")
def best_of_n_accuracy(scores: list[float], right: list[bool], n: int) -> float:
    """The chance that the best-scored of n samples, drawn without replacement, is right.

    If several of the n share the highest score, each is equally likely to be chosen. Count the
    draws and do not list them, because there may be thousands of samples.

    Args:
        scores: the scorer's number for each sample of one problem. Higher is better.
        right: whether each sample is really right.
        n: from 1 to the number of samples.
    """
    accuracy, below = 0.0, 0
    for score in sorted(set(scores)):
        tied = [is_right for other, is_right in zip(scores, right, strict=True) if other == score]
        # The draws with nothing above this score, less those with nothing as high.
        draws = math.comb(below + len(tied), n) - math.comb(below, n)
        accuracy += draws / math.comb(len(scores), n) * sum(tied) / len(tied)
        below += len(tied)
    return accuracy


@exercise("v0_4")
def majority_vote(answers: list[str | None]) -> str | None:
    """The most common answer. Of equally common ones, the one that appears first.

    None stands for a reply that states no answer, and has no vote. Return None if nobody votes.
    """
    votes = Counter(answer for answer in answers if answer is not None)
    return votes.most_common(1)[0][0] if votes else None


@exercise("v0_4")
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
    kept = []
    for group in rewards:
        successes = [place for place, reward in enumerate(group) if reward >= threshold]
        kept.append(sorted(successes, key=lambda place: -group[place])[:most])
    return kept
