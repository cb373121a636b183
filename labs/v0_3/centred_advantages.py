"""Exercise centred_advantages, from notebooks/v0_3_4_estimators.ipynb.

Check it:  pytest labs/v0_3 -k centred_advantages
Stuck?     agentrl-lab hint centred_advantages
"""

import torch
from torch import Tensor


def centred_advantages(rewards: Tensor) -> Tensor:
    """Score each sample against the mean of all the samples for its prompt (Dr. GRPO).

    A group whose rewards are all equal must get exact zeros. Their mean can be off by a rounding
    error, which a later division would blow up.

    Args:
        rewards: (prompts, samples), with at least two samples. Leave it unchanged.

    Returns:
        (prompts, samples).
    """
    raise NotImplementedError  # Replace this line with your code.
