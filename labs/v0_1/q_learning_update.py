"""Exercise q_learning_update, from notebooks/v0_1_3_q_learning.ipynb.

Check it:  pytest labs/v0_1 -k q_learning_update
Stuck?     agentrl-lab hint q_learning_update
"""

import numpy as np

from agentrl_lab.algos.returns import td_target
from agentrl_lab.classic.tabular import Transition


def q_learning_update(
    q_values: np.ndarray, step: Transition, step_size: float, gamma: float
) -> None:
    """Move Q(s, a) towards the TD target that assumes the best action is taken next.

    Args:
        q_values: (states, actions). Change its one entry for this step, in place.
        step: has `state`, `action`, `reward`, `next_state` and `terminated`.
        step_size: the share of the gap to the target to close, from 0 to 1.
        gamma: the discount γ.
    """
    raise NotImplementedError  # Replace this line with your code.
