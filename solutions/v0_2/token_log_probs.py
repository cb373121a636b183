"""Exercise token_log_probs, from notebooks/v0_2_1_language_models.ipynb.

Check it:  pytest labs/v0_2 -k token_log_probs
Stuck?     agentrl-lab hint token_log_probs
"""

import torch
from torch import Tensor


def token_log_probs(logits: Tensor, tokens: Tensor, temperature: float) -> Tensor:
    """The log-probability of each token under the policy softmax(logits / temperature).

    It must stay finite and accurate even for a token whose probability rounds to 0.

    Args:
        logits: (..., vocabulary), already lined up with the tokens that they predict. Leave them
            unchanged. The result must keep their gradient.
        tokens: (...), the ids that were chosen. `...` stands for one dimension or more.
        temperature: the one they were sampled at, above 0.

    Returns:
        (...), the shape of `tokens`.
    """
    return (logits / temperature).log_softmax(dim=-1).gather(-1, tokens[..., None]).squeeze(-1)
