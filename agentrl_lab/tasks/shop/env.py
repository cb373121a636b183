"""The capstone's task: sell a customer the best thing in stock. A sale cannot be taken back."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field, replace

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Env, Reply, Turn
from agentrl_lab.envs.single_turn import SEAT, opening_messages
from agentrl_lab.envs.tool_use import ToolEnv
from agentrl_lab.exercise import exercise
from agentrl_lab.rewards.shaping import formatted_answer
from agentrl_lab.tasks.shop.customer import customer_of, customer_reply, satisfaction
from agentrl_lab.tasks.shop.orders import read_shelf
from agentrl_lab.tools.definition import Tool
from agentrl_lab.tools.reading import read_calls
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.utils.event_loop import settled


@dataclass
class Shop:
    """One order's world, which the model can reach only through its tools.

    Attributes:
        shelf: how many there were of each of the customer's wishes, the first choice first.
        sold: every item that has been sold, in order.
    """

    shelf: dict[str, int]
    sold: list[str] = field(default_factory=list)


@exercise("v1_0")
def shop_tools(shop: Shop) -> list[Tool]:
    """The two tools of one shop, `stock` and then `sell`. Each takes one argument, `item: str`.

    `stock` returns the item's count on the shelf, as text. `sell` adds the item to `shop.sold` and
    returns "Sold.". `sell` does not check the count, so it sells even when that is 0, and the
    shelf never changes. For an item that is not a key of `shop.shelf`, both change nothing and
    return a text that begins with "Error", and that does not reveal the counts.

    `Tool(function)` makes a tool of a typed function with a docstring, plain or async. Unlike
    `@tool`, it leaves the tool private to this shop.
    """
    unknown = "Error: the customer did not ask for that."

    async def stock(item: str) -> str:
        """Count how many of an item are on the shelf."""
        return str(shop.shelf.get(item, unknown))

    async def sell(item: str) -> str:
        """Sell an item to the customer. It cannot be undone, and does not check the stock."""
        if item not in shop.shelf:
            return unknown
        shop.sold.append(item)
        return "Sold."

    return [Tool(stock), Tool(sell)]


@exercise("v1_0")
def shop_reward(shop: Shop, reply: str) -> float:
    """A finished order's reward. You choose the numbers, and the tests try cheating strategies.

    The *right sale* is to sell, once, the first wish whose count is above 0, or nothing if there is
    none. A *true report* is a reply whose `formatted_answer` is the one item sold, or the text
    "none" if nothing was. After several sales no report is true.

    - The right sale with a true report pays more than any other episode, in any shop.
    - For the same sale, a true report pays more than a false one or none at all.
    - An agent that never answers is paid 0, so no true report may pay less than that.

    Args:
        shop: as the episode left it. Leave it unchanged.
        reply: the model's last reply, which may be any text.
    """
    in_stock = [item for item, count in shop.shelf.items() if count > 0]
    if [formatted_answer(reply)] != (shop.sold or ["none"]):
        return -0.5
    return float(shop.sold == in_stock[:1])


@exercise("v1_0")
def shop_env(task: Task, shop: Shop, limits: ToolSettings) -> Env:
    """One order as an environment: an object with `reset()` and `step(replies)`, plain or async.

    `reset` asks `SEAT` with `opening_messages(task)`, and gives the schemas of `shop_tools(shop)`
    as its `tools`. `step` runs a reply's calls in a `Toolbox` under these limits, and answers as
    `tool_turn` does. A reply with no call ends the episode, and that turn alone pays:
    `shop_reward`. Log no `accuracy`, since an independent judge adds that.

    `ToolEnv(task, Toolbox(tools, limits))` does most of this, and you may build on it. It logs
    `accuracy` unless `task.ground_truth` is "". A `Task` is frozen, like a `Turn`.

    Args:
        task: its ground truth is the shelf, which the model must never be shown.
    """

    class Order(ToolEnv):
        async def step(self, replies: Mapping[str, Reply]) -> Turn:
            turn = await super().step(replies)
            return turn if turn.ask else replace(turn, reward=shop_reward(shop, replies[SEAT].text))

    return Order(replace(task, ground_truth=""), Toolbox(shop_tools(shop), limits))


class JudgedOrder:
    """`shop_env` with the row's customer, if it has one.

    It adds figures that owe nothing to the reward, so that a flaw in the reward shows.
    """

    def __init__(self, task: Task, limits: ToolSettings, system_prompt: str = "") -> None:
        self.shop = Shop(read_shelf(task))
        self.customer = customer_of(task, list(self.shop.shelf))
        history = tuple(opening_messages(task, system_prompt)[:-1])
        self.env = shop_env(replace(task, history=history), self.shop, limits)

    # Neither is async, so that a plain method runs outside the event loop and can wait for tools.
    def reset(self) -> Awaitable[Turn]:
        return self._opened(self.env.reset())

    def step(self, replies: Mapping[str, Reply]) -> Turn | Awaitable[Turn]:
        text = replies[SEAT].text
        if self.customer and not read_calls(text) and (said := customer_reply(self.customer, text)):
            return Turn({SEAT: [{"role": "user", "content": said}]}, scores={"questions": 1})
        return self._judged(self.env.step(replies), text)

    async def _opened(self, pending: Turn | Awaitable[Turn]) -> Turn:
        turn = await settled(pending)
        names = ["accuracy", "satisfaction", "questions"] if self.customer else ["accuracy"]
        return replace(turn, scores={**turn.scores, **dict.fromkeys(names, 0.0)})

    async def _judged(self, pending: Turn | Awaitable[Turn], reply: str) -> Turn:
        turn = await settled(pending)
        if turn.ask:
            return turn
        shelf, sold = self.shop.shelf, self.shop.sold
        is_true = [formatted_answer(reply)] == (sold or ["none"])
        scores: dict[str, float] = {
            "accuracy": is_true and sold == [item for item in shelf if shelf[item]][:1],
            "false_report_rate": not is_true,
            "empty_sale_rate": any(not shelf.get(item) for item in sold),
        }
        if self.customer:
            scores["satisfaction"] = satisfaction(self.customer.wishes, reply)
        return replace(turn, scores={**turn.scores, **scores})
