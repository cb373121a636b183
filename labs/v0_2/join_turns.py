"""Exercise join_turns, from notebooks/v0_2_2_sft.ipynb.

Check it:  pytest labs/v0_2 -k join_turns
Stuck?     agentrl-lab hint join_turns
"""


def join_turns(
    contexts: list[list[int]], replies: list[list[int]], end_of_turn: int
) -> tuple[list[int], list[bool]]:
    """Join a conversation into one sequence, and mark the tokens that the assistant must write.

    The order is first context, first reply, end token, second context, second reply, and so on.

    Args:
        contexts: for each turn, the ids that the assistant reads before it speaks. They include
            the header that opens its turn, and may hold end tokens of other speakers.
        replies: for each turn, the ids of its words, with no end token. A reply may be empty.
            Leave both lists unchanged.
        end_of_turn: the id to put after each reply. It is the assistant who writes it.

    Returns:
        The ids, and an equally long list that is True where the assistant wrote the token.
    """
    raise NotImplementedError  # Replace this line with your code.
