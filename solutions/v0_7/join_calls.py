"""Exercise join_calls, from notebooks/v0_7_6_own_agent.ipynb.

Check it:  pytest labs/v0_7 -k join_calls
Stuck?     agentrl-lab hint join_calls
"""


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
