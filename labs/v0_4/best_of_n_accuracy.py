"""Exercise best_of_n_accuracy, from notebooks/v0_4_3_best_of_n.ipynb.

Check it:  pytest labs/v0_4 -k best_of_n_accuracy
Stuck?     agentrl-lab hint best_of_n_accuracy
"""

import math


def best_of_n_accuracy(scores: list[float], right: list[bool], n: int) -> float:
    """The chance that the best-scored of n samples, drawn without replacement, is right.

    If several of the n share the highest score, each is equally likely to be chosen. Count the
    draws and do not list them, because there may be thousands of samples.

    Args:
        scores: the scorer's number for each sample of one problem. Higher is better.
        right: whether each sample is really right.
        n: from 1 to the number of samples.
    """
    raise NotImplementedError  # Replace this line with your code.
