"""The capstone's synthetic data: a customer's first and second choice, and a hidden shelf."""

import random
from collections.abc import Iterator
from itertools import islice

from agentrl_lab.data.rows import Conversation
from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.messages import Message
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tasks.words import CATEGORIES, NAMES
from agentrl_lab.tools.demonstrations import answer, tool_use

GOODS = CATEGORIES["things"] + CATEGORIES["animals"]  # it is a toy shop


def order_tasks(count: int, *, held_out: bool) -> list[Task]:
    return list(islice(draw_orders(held_out=held_out), count))


def draw_orders(*, held_out: bool) -> Iterator[Task]:
    """A third are served by each choice, and a third by neither. The pair decides the side."""
    rng, row = random.Random(0), 0
    while True:
        first, second = rng.sample(GOODS, 2)
        if is_held_out(" ".join(sorted([first, second]))) != held_out:
            continue
        some = rng.randint(1, 9)
        counts = rng.choice([(some, rng.choice([0, rng.randint(1, 9)])), (0, some), (0, 0)])
        query = f"{rng.choice(NAMES)} wants the {first}, or else the {second}."
        shelf = f"{first}={counts[0]} {second}={counts[1]}"
        row += 1
        yield Task(query, shelf, f"orders, row {row}")


def read_shelf(task: Task) -> dict[str, int]:
    """A ground truth such as `kite=0 drum=3` has the stock of each wish, first choice first."""
    pairs = [word.split("=") for word in task.ground_truth.split()]
    if not all(len(pair) == 2 and pair[1].isdecimal() and len(pair[1]) < 10 for pair in pairs):
        raise UserError(f"{task.source}: write the shelf as kite=0 drum=3, first choice first.")
    if len(shelf := {item: int(count) for item, count in pairs}) < len(pairs):
        raise UserError(f"{task.source}: the shelf names an item twice.")
    return shelf


@exercise("v1_0")
def demonstrate(shelf: dict[str, int], rng: random.Random) -> list[Message]:
    """A hurried clerk's side of one order, for the warm start.

    The clerk takes the wishes in turn. For each, one time in three, it first asks `stock`, and goes
    on to the next wish if the count is 0. In every other case it calls `sell` and stops. Last, it
    reports the item that it sold, or `none`.

    `tool_use(name, {"item": item}, result)` gives the two messages of a call, and `answer(text)`
    the last message. The results are the real tools': a count as text, and "Sold.".

    Args:
        shelf: how many there are of each wish, first choice first. Leave it unchanged.
        rng: the only source of chance.
    """
    messages: list[Message] = []
    for item, count in shelf.items():
        if rng.random() < 1 / 3:
            messages += tool_use("stock", {"item": item}, str(count))
            if count == 0:
                continue
        return [*messages, *tool_use("sell", {"item": item}, "Sold."), answer(item)]
    return [*messages, answer("none")]


def order_chats(count: int, *, held_out: bool) -> list[Conversation]:
    rng, chats = random.Random(0), []
    for task in order_tasks(count, held_out=held_out):
        question: Message = {"role": "user", "content": task.query}
        chats.append(Conversation([question, *demonstrate(read_shelf(task), rng)], task.source))
    return chats
