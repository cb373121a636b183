"""Exercise td_target, from notebooks/v0_1_3_q_learning.ipynb.

Check it:  pytest labs/v0_1 -k td_target
Stuck?     agentrl-lab hint td_target
"""


def td_target(reward: float, next_value: float, terminated: bool, gamma: float) -> float:
    """Estimate a step's return from its reward and the value of the state that it led to.

    Args:
        reward: the reward for this step.
        next_value: the current estimate of the next state's value.
        terminated: whether the episode ended here. If so there is no future to add,
            whatever `next_value` says.
        gamma: the discount γ.
    """
    raise NotImplementedError  # Replace this line with your code.
