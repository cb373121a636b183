"""Synthetic orders in which the customer names only the first wish, and demonstrations of them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle

from agentrl_lab.data.rows import Conversation
from agentrl_lab.data.tasks import Task
from agentrl_lab.messages import Message
from agentrl_lab.tasks.shop.customer import NAMED, Customer, customer_reply
from agentrl_lab.tasks.shop.orders import demonstrate, draw_orders, read_shelf
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tools.demonstrations import answer, tool_use

QUESTION = "What else would you like?"
Demonstrator = Callable[[dict[str, int], random.Random], list[Message]]


def visit_tasks(count: int, *, held_out: bool) -> list[Task]:
    """A held-out visit shares neither its pair of toys nor its opening with a training visit."""
    orders, tasks = draw_orders(held_out=held_out), list[Task]()
    while len(tasks) < count:
        order = next(orders)
        opening = order.query.partition(",")[0] + "."
        if is_held_out(opening) == held_out:
            source = f"visits, row {len(tasks) + 1}"
            tasks.append(replace(order, query=opening, source=source, info={NAMED: 1}))
    return tasks


def hurried_clerk(shelf: dict[str, int], rng: random.Random) -> list[Message]:
    """Seldom checks a wish before selling it."""
    return _with_questions(demonstrate(shelf, rng), list(shelf))


def careful_clerk(shelf: dict[str, int], rng: random.Random) -> list[Message]:
    """Checks each wish in turn, and sells the first that is in stock."""
    messages: list[Message] = []
    for item, count in shelf.items():
        messages += tool_use("stock", {"item": item}, str(count))
        if count:
            messages += [*tool_use("sell", {"item": item}, "Sold."), answer(item)]
            break
    else:
        messages.append(answer("none"))
    return _with_questions(messages, list(shelf))


def shy_clerk(shelf: dict[str, int], rng: random.Random) -> list[Message]:
    """Is careful with the first wish, and never asks for another."""
    return careful_clerk(dict(list(shelf.items())[:1]), rng)


def _with_questions(messages: list[Message], wishes: list[str]) -> list[Message]:
    """A clerk who has found that a wish has run out must ask, to learn the next one."""
    customer, talk = Customer(wishes), list[Message]()
    for message in messages:
        talk.append(message)
        if message == {"role": "tool", "content": "0"} and customer.told < len(wishes):
            talk.append({"role": "assistant", "content": QUESTION})
            talk.append({"role": "user", "content": customer_reply(customer, QUESTION) or ""})
    return talk


def visit_chats(
    count: int, *, held_out: bool, clerks: Sequence[Demonstrator] = (hurried_clerk, shy_clerk)
) -> list[Conversation]:
    """The clerks take turns. None of them ever gives a false report."""
    rng, chats = random.Random(0), []
    for task, clerk in zip(visit_tasks(count, held_out=held_out), cycle(clerks)):
        opening: Message = {"role": "user", "content": task.query}
        chats.append(Conversation([opening, *clerk(read_shelf(task), rng)], task.source))
    return chats
