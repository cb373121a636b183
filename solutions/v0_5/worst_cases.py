"""Exercise worst_cases, from notebooks/v0_5_9_self_play.ipynb.

Check it:  pytest labs/v0_5 -k worst_cases
Stuck?     agentrl-lab hint worst_cases
"""


def worst_cases(rates: list[list[float]]) -> tuple[list[float], list[float]]:
    """Each player's lowest win rate over its opponents, from a cross-play table.

    Args:
        rates: `rates[i][j]` is how often row player i, on the first side, beats column player j,
            on the second. Column player j wins the rest. The table is not empty, and need not be
            square. Leave it unchanged.

    Returns:
        The worst case of each row player, and the worst case of each column player.
    """
    return [min(row) for row in rates], [1 - max(column) for column in zip(*rates, strict=True)]
