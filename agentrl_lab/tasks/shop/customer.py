"""The capstone's simulated user: a scripted customer who tells a wish only when asked."""

import re
from dataclasses import dataclass

from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.rewards.shaping import formatted_answer

NAMED = "wishes_named"  # the column that gives a row a customer


@dataclass
class Customer:
    """One episode's customer, who cannot see the shelf or the sales.

    Attributes:
        wishes: the toys that would do, the first choice first.
        told: how many of them the clerk has been told, at least 1.
        patience: how many more questions will be answered.
    """

    wishes: list[str]
    told: int = 1
    patience: int = 2


@exercise("v1_0")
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
    if "?" not in message or formatted_answer(message) or not customer.patience:
        return None
    customer.patience -= 1
    if not re.search(r"\b(else|other|another)\b", message.lower()):
        return f"I want the {customer.wishes[customer.told - 1]}."
    if customer.told == len(customer.wishes):
        return "Nothing else."
    customer.told += 1
    return f"Then the {customer.wishes[customer.told - 1]}."


def satisfaction(wishes: list[str], report: str) -> float:
    """The customer's rating at the door: 1 if told of the first wish, 0.5 if of a later one."""
    named = formatted_answer(report)
    return 0.0 if named not in wishes else 1.0 if named == wishes[0] else 0.5


def customer_of(task: Task, wishes: list[str]) -> Customer | None:
    """A row without the column `wishes_named` names every wish, and nobody waits for questions."""
    if (named := task.info.get(NAMED)) in (None, ""):
        return None
    if str(named) not in [str(n + 1) for n in range(len(wishes))]:
        raise UserError(f"{task.source}: {NAMED} must be from 1 to the number of wishes.")
    return Customer(wishes, int(named))
