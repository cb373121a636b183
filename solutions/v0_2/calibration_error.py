"""Exercise calibration_error, from notebooks/v0_2_3_reward_models.ipynb.

Check it:  pytest labs/v0_2 -k calibration_error
Stuck?     agentrl-lab hint calibration_error
"""

import torch
from torch import Tensor


def calibration_error(confidence: Tensor, correct: Tensor, bins: int) -> float:
    """How far a model's confidence is from how often it is right: the expected calibration error.

    Sort the predictions into `bins` equal bins from 0 to 1. A bin includes its lower edge, and
    the last one includes 1 too. Then

        error = Σ over bins of (its share of the predictions) × |mean confidence - share correct|

    Args:
        confidence: (n,), the probability given to each prediction, with n at least 1.
        correct: (n,) bool, whether each came true.
        bins: how many bins. Some may be empty.

    Returns:
        A Python float.
    """
    index = (confidence * bins).long().clamp(max=bins - 1)
    # A bin's share times its mean gap is its total gap over n.
    gaps = confidence.new_zeros(bins).index_add(0, index, confidence - correct.float())
    return gaps.abs().sum().item() / len(confidence)
