"""Exercise with_notes, from notebooks/v0_5_6_context.ipynb.

Check it:  pytest labs/v0_5 -k with_notes
Stuck?     agentrl-lab hint with_notes
"""

from agentrl_lab.envs.context import Exchange
from agentrl_lab.messages import Message


def with_notes(opening: list[Message], notes: str, latest: Exchange) -> list[Message]:
    """The context after the agent has written notes: its task, the notes, and the latest exchange.

    Add "\\nNotes: " and the notes to the content of the opening's last message, and keep its other
    keys. A message of their own would put two user messages in a row, which some chat templates
    refuse.

    Args:
        opening: at least one message. Change neither the list nor its messages, or the next
            context would hold the old notes too.
        latest: the agent's last action and its result, which it has not read yet.
    """
    raise NotImplementedError  # Replace this line with your code.
