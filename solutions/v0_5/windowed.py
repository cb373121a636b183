"""Exercise windowed, from notebooks/v0_5_6_context.ipynb.

Check it:  pytest labs/v0_5 -k windowed
Stuck?     agentrl-lab hint windowed
"""

from agentrl_lab.envs.context import Exchange
from agentrl_lab.messages import Message


def windowed(opening: list[Message], exchanges: list[Exchange], window: int) -> list[Message]:
    """The context of an agent that keeps its task and its latest turns.

    Args:
        opening: the messages before the first reply, which state the task. They always stay.
        exchanges: for each turn so far, a list of the agent's reply and all that answered it. One
            is kept whole or not at all, so that no tool result loses its call. Change no input.
        window: how many exchanges to keep, 1 or more. There may be fewer.

    Returns:
        One flat list of messages, in their order.
    """
    return [*opening, *(message for exchange in exchanges[-window:] for message in exchange)]
