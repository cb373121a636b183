"""Exercise group_norm_advantages, from notebooks/v0_3_5_grpo.ipynb.

Check it:  pytest labs/v0_3 -k group_norm_advantages
Stuck?     agentrl-lab hint group_norm_advantages
"""

import torch
from torch import Tensor

from agentrl_lab.algos.groups import centred_advantages


def group_norm_advantages(rewards: Tensor) -> Tensor:
    """GRPO: (reward - group mean) / (group deviation + 1e-9).

    Use the sample deviation (divide by n - 1, not n). A group whose rewards are all equal must
    get exact zeros.

    Args:
        rewards: (prompts, samples), with at least two samples. Leave it unchanged.

    Returns:
        (prompts, samples).
    """
    raise NotImplementedError  # Replace this line with your code.
