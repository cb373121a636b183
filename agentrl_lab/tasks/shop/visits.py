"""Synthetic orders in which the customer names only the first wish, and demonstrations of them."""

import random
from dataclasses import replace

from agentrl_lab.data.rows import Conversation
from agentrl_lab.data.tasks import Task
from agentrl_lab.messages import Message
from agentrl_lab.tasks.shop.customer import NAMED, Customer, customer_reply
from agentrl_lab.tasks.shop.orders import demonstrate, draw_orders, read_shelf
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tools.demonstrations import answer, tool_use

QUESTION = "What else would you like?"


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
    """`demonstrate`, with a question whenever it finds that a wish has run out and more remain."""
    customer, messages = Customer(list(shelf)), list[Message]()
    for message in demonstrate(shelf, rng):
        messages.append(message)
        if message == {"role": "tool", "content": "0"} and customer.told < len(shelf):
            messages.append({"role": "assistant", "content": QUESTION})
            messages.append({"role": "user", "content": customer_reply(customer, QUESTION) or ""})
    return messages


def shy_clerk(shelf: dict[str, int], rng: random.Random) -> list[Message]:
    """Always checks the first wish, and never asks for another."""
    item, count = next(iter(shelf.items()))
    sale = tool_use("sell", {"item": item}, "Sold.") if count else []
    return [*tool_use("stock", {"item": item}, str(count)), *sale, answer(item if sale else "none")]


def visit_chats(count: int, *, held_out: bool) -> list[Conversation]:
    """The two clerks take turns. Neither ever gives a false report."""
    rng, chats = random.Random(0), []
    for number, task in enumerate(visit_tasks(count, held_out=held_out)):
        opening: Message = {"role": "user", "content": task.query}
        clerk = shy_clerk if number % 2 else hurried_clerk
        chats.append(Conversation([opening, *clerk(read_shelf(task), rng)], task.source))
    return chats
