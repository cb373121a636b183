"""Exercise rubric_reward, from notebooks/v0_7_5_judges.ipynb.

Check it:  pytest labs/v0_7 -k rubric_reward
Stuck?     agentrl-lab hint rubric_reward
"""


def rubric_reward(verdicts: list[bool], weights: list[float]) -> float:
    """The weight of the criteria that are met, as a share of the most that a reply could earn.

    A negative weight marks a fault, such as "Does the reply boast?". The best reply meets every
    criterion with a positive weight and no other. It gets 1. A result below 0 is kept.

    Args:
        verdicts: the judge's answer to each criterion.
        weights: one for each. At least one is above 0. Leave both lists unchanged.
    """
    earned = sum(weight for met, weight in zip(verdicts, weights, strict=True) if met)
    return earned / sum(weight for weight in weights if weight > 0)
