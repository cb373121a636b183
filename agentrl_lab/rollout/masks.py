"""Which tokens of a conversation are trained, as a mask or as spans."""

from agentrl_lab.exercise import exercise


@exercise("v0_4")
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


@exercise("v0_5")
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


def with_observations(actions: list[bool]) -> list[bool]:
    """The wrong mask, for an experiment: it also trains what the environment said between replies.

    It is true from the first action to the last. The prompt before them stays false, and so does
    anything after them.

    Args:
        actions: true where the model wrote the token. There may be none. Leave it unchanged.

    Returns:
        A list of the same length.
    """
    places = [place for place, acted in enumerate(actions) if acted]
    return [bool(places) and places[0] <= place <= places[-1] for place in range(len(actions))]


@exercise("v0_7")
def join_calls(calls: list[tuple[list[int], list[int]]]) -> list[tuple[list[int], list[bool]]]:
    """Turn one episode's log of calls to a model into training sequences.

    A call joins the latest sequence if its prompt starts with all of that sequence's ids. Otherwise
    it starts a new sequence, since its reply was sampled under another context.

    Args:
        calls: for each call in order, the ids of its prompt and the ids that were sampled. Leave
            them unchanged.

    Returns:
        Each sequence's ids, and a mask that is true on the ids that were sampled in it. A reply is
        true in exactly one sequence: in a later prompt it is only read.
    """
    sequences: list[tuple[list[int], list[bool]]] = []
    for prompt, reply in calls:
        joins = sequences and prompt[: len(sequences[-1][0])] == sequences[-1][0]
        mask = sequences.pop()[1] if joins else []
        mask = mask + [False] * (len(prompt) - len(mask)) + [True] * len(reply)
        sequences.append((prompt + reply, mask))
    return sequences
