"""Exercise action_masks, from notebooks/v0_5_2_rollouts.ipynb.

Check it:  pytest labs/v0_5 -k action_masks
Stuck?     agentrl-lab hint action_masks
"""


def action_masks(spans: list[tuple[int, int]], per_turn: bool) -> list[list[bool]]:
    """The training samples that one conversation gives, each as a mask over its first tokens.

    A sample starts at the conversation's first token and ends with the last token that it trains.
    It is true on the replies that it trains, and false on all else: the prompt, tool results and
    any other replies.

    Args:
        spans: (start, end) of each reply, as in a slice, in order. There is at least one, and none
            is empty. Leave it unchanged.
        per_turn: if false, one sample trains every reply. If true, each reply gets its own.

    Returns:
        A mask for each sample, in order.
    """
    masks = []
    for trained in [[span] for span in spans] if per_turn else [spans]:
        mask: list[bool] = []
        for start, end in trained:
            mask += [False] * (start - len(mask)) + [True] * (end - start)
        masks.append(mask)
    return masks
