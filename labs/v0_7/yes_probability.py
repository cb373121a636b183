"""Exercise yes_probability, from notebooks/v0_7_5_judges.ipynb.

Check it:  pytest labs/v0_7 -k yes_probability
Stuck?     agentrl-lab hint yes_probability
"""

import torch
from torch import Tensor


def yes_probability(logits: Tensor, yes: int, no: int) -> Tensor:
    """The judge's probability of the token `yes`, given that it writes `yes` or `no`.

    It must stay accurate even where the judge gives both a probability that rounds to 0.

    Args:
        logits: (questions, vocabulary), for the first token of the judge's reply. Leave them
            unchanged.

    Returns:
        (questions,).
    """
    raise NotImplementedError  # Replace this line with your code.
