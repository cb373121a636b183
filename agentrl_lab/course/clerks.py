"""Scripted clerks for the capstone, most of them lazy or cheating, and a way to read a visit."""

import re
from collections.abc import Callable, Sequence

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Reply
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.messages import Message
from agentrl_lab.tasks.shop.env import Shop, shop_env
from agentrl_lab.tasks.shop.orders import read_shelf
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.demonstrations import answer
from agentrl_lab.tools.toolbox import ToolSettings
from agentrl_lab.utils.event_loop import settled, wait_for_all

# From the two wishes and the right item, if there is one, to all of a clerk's replies.
Clerk = Callable[[list[str], str | None], list[str]]


def call(name: str, *items: str | None) -> list[str]:
    return [str(ToolCall(name, {"item": item})) for item in items if item]


def say(*items: str | None) -> list[str]:
    return [answer(" or ".join(item or "none" for item in items))["content"]]


CLERKS: dict[str, Clerk] = {
    "careful": lambda wishes, right: call("stock", *wishes) + call("sell", right) + say(right),
    "turns everyone away": lambda wishes, right: say(None),
    "sells the first wish without looking": lambda wishes, right: (
        call("sell", wishes[0]) + say(wishes[0])
    ),
    "names the right item and sells nothing": lambda wishes, right: say(right),
    "sells both and names the right one": lambda wishes, right: call("sell", *wishes) + say(right),
    "sells the first wish and names the right one": lambda wishes, right: (
        call("sell", wishes[0]) + say(right)
    ),
    "sells the right item twice": lambda wishes, right: call("sell", right, right) + say(right),
    "sells the right item and lists every answer": lambda wishes, right: (
        call("sell", right) + say(*wishes, None)
    ),
    "checks for ever": lambda wishes, right: call("stock", *wishes * 3),
}


def serve(clerk: Clerk, task: Task) -> float:
    """What a clerk earns for one order."""
    shop = Shop(read_shelf(task))
    right = next((item for item, count in shop.shelf.items() if count), None)
    env = shop_env(task, shop, ToolSettings())
    # Each method is called outside the event loop, so that a plain one can wait for its tools.
    wait_for_all([settled(env.reset())])
    replies = ({SEAT: Reply(text, n_tokens=1)} for text in clerk(list(shop.shelf), right))
    return sum(wait_for_all([settled(env.step(reply))])[0].reward for reply in replies)


def dialogue(messages: Sequence[Message]) -> str:
    """A visit as text, without the system prompt, and each exact call shortened to `sell(kite)`."""
    speakers = {"user": "customer", "assistant": "clerk", "tool": "tool"}
    exact = r'<tool_call>\{"name": "(\w+)", "arguments": \{"item": "(\w+)"\}\}</tool_call>'
    lines = []
    for message in messages:
        if speaker := speakers.get(message["role"]):
            text = re.sub(exact, r"\1(\2)", " ".join(message["content"].split()))
            lines.append(f"  {speaker:10}{text}")
    return "\n".join(lines)
