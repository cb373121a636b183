"""Exercise line_search, from notebooks/v0_1_7_trust_regions.ipynb.

Check it:  pytest labs/v0_1 -k line_search
Stuck?     agentrl-lab hint line_search
"""

from collections.abc import Callable


def line_search(
    measure: Callable[[float], tuple[float, float]], max_kl: float, tries: int
) -> float:
    """Try the fractions 1, 1/2, 1/4, ... of a step, and return the first that is acceptable.

    A fraction is acceptable if its KL is at most `max_kl`, and its surrogate is strictly higher
    than that of the fraction 0. A NaN in either is not acceptable.

    Args:
        measure: `measure(fraction)` gives (surrogate, KL) after that fraction of the step.
        max_kl: the size of the trust region.
        tries: how many fractions to try, counting the fraction 1.

    Returns:
        That fraction, or 0.0 if none of those tried is acceptable.
    """
    before, _ = measure(0.0)
    fraction = 1.0
    for _ in range(tries):
        surrogate, kl = measure(fraction)
        if kl <= max_kl and surrogate > before:
            return fraction
        fraction /= 2
    return 0.0
