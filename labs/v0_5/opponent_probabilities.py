"""Exercise opponent_probabilities, from notebooks/v0_5_9_self_play.ipynb.

Check it:  pytest labs/v0_5 -k opponent_probabilities
Stuck?     agentrl-lab hint opponent_probabilities
"""


def opponent_probabilities(
    shares: list[float], win_rates: list[float], focus: float
) -> list[float]:
    """Prioritised fictitious self-play (Vinyals et al., 2019): meet hard opponents more often.

    Opponent i gets the weight share_i × (1 - win_rate_i) ** focus, and the weights are scaled to
    add up to 1. If they are all 0, because the policy always beats everyone, use the shares alone.

    Args:
        shares: each opponent's weight before any game is played, above 0. They may have any sum.
        win_rates: how often the policy has lately beaten each. Leave both lists unchanged.
        focus: 0 or more. At 0 the win rates make no difference.
    """
    raise NotImplementedError  # Replace this line with your code.
