"""Exercise cohens_kappa, from notebooks/v0_7_5_judges.ipynb.

Check it:  pytest labs/v0_7 -k cohens_kappa
Stuck?     agentrl-lab hint cohens_kappa
"""


def cohens_kappa(verdicts: list[bool], truths: list[bool]) -> float:
    """Agreement beyond chance: (observed - chance) / (1 - chance).

    `observed` is the share of cases in which the two lists agree. `chance` is the share that would
    agree if each list said yes as often as it does, but independently of the other. If `chance` is
    1, the lists tell nothing about each other: return 0.

    Args:
        verdicts: the judge's, at least one.
        truths: as many. Leave both lists unchanged.
    """
    raise NotImplementedError  # Replace this line with your code.
