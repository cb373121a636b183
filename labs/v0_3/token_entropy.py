"""Exercise token_entropy, from notebooks/v0_3_6_variants.ipynb.

Check it:  pytest labs/v0_3 -k token_entropy
Stuck?     agentrl-lab hint token_entropy
"""

import torch
from torch import Tensor


def token_entropy(logits: Tensor, temperature: float) -> Tensor:
    """The entropy -Σ p log p, in nats, of the policy p = softmax(logits / temperature).

    It and its gradient must stay finite even where a probability rounds to 0.

    Args:
        logits: (..., vocabulary), all finite. Leave them unchanged. The result must keep their
            gradient.
        temperature: above 0.

    Returns:
        (...).
    """
    raise NotImplementedError  # Replace this line with your code.
