"""Exercise customer_reply, from notebooks/v1_0_1_capstone.ipynb.

Check it:  pytest labs/v1_0 -k customer_reply
Stuck?     agentrl-lab hint customer_reply
"""

import re

from agentrl_lab.rewards.shaping import formatted_answer
from agentrl_lab.tasks.shop.customer import Customer


def customer_reply(customer: Customer, message: str) -> str | None:
    """What the customer says to a message of the clerk's, or None if the visit is over.

    A *question* is a message that holds "?" and has no `formatted_answer`. Any other message gets
    None, and so does a question when `patience` is 0. Then nothing changes.

    Every other question takes 1 from `patience`:

    - If it has one of the whole words "else", "other" or "another", in any case, it asks for
      another wish. Tell the next one, as in "Then the drum.", and add 1 to `told`. If all have been
      told, say "Nothing else.".
    - Otherwise repeat the wish that was told last, as in "I want the kite.".

    Args:
        message: any text that a model might write. It has no tool call.
    """
    raise NotImplementedError  # Replace this line with your code.
