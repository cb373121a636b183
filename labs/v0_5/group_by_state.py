"""Exercise group_by_state, from notebooks/v0_5_4_credit.ipynb.

Check it:  pytest labs/v0_5 -k group_by_state
Stuck?     agentrl-lab hint group_by_state
"""


def group_by_state(states: list[str]) -> list[list[int]]:
    """Find the steps that were taken from the same state.

    Args:
        states: what the agent read at each step. Equal texts are one state, in whichever episode
            and at whichever turn. Leave the list unchanged.

    Returns:
        For each distinct state, its places in `states`, rising. The states are in the order in
        which they first appear.
    """
    raise NotImplementedError  # Replace this line with your code.
