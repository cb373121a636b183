"""Exercise action_spans, from notebooks/v0_4_4_openrlhf.ipynb.

Check it:  pytest labs/v0_4 -k action_spans
Stuck?     agentrl-lab hint action_spans
"""


def action_spans(actions: list[bool]) -> list[tuple[int, int]]:
    """An action mask as OpenRLHF wants it: a (start, end) for each unbroken run of actions.

    As in a slice, `start` is the run's first token and `end` is one past its last.

    Args:
        actions: true where the model wrote the token. It may be empty. Leave it unchanged.

    Returns:
        The runs, in order.
    """
    edges = [i for i, now in enumerate([*actions, False]) if now != (i > 0 and actions[i - 1])]
    return list(zip(edges[::2], edges[1::2], strict=True))
