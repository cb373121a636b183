"""Exercise adapt_kl_coef, from notebooks/v0_3_2_rlhf.ipynb.

Check it:  pytest labs/v0_3 -k adapt_kl_coef
Stuck?     agentrl-lab hint adapt_kl_coef
"""


def adapt_kl_coef(kl_coef: float, kl: float, target: float, rate: float) -> float:
    """Raise the KL penalty when the policy is too far away, and lower it when it is too near.

        error = clip(kl / target - 1, -0.2, 0.2)
        new coefficient = kl_coef × (1 + rate × error)

    Args:
        kl_coef: the penalty's weight so far.
        kl: the divergence just measured.
        target: the divergence to aim for, above 0.
        rate: how strongly to react.
    """
    raise NotImplementedError  # Replace this line with your code.
