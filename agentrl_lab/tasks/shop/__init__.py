"""The capstone's task: a clerk who sells from a hidden shelf."""

from functools import partial

from agentrl_lab.data import register_data
from agentrl_lab.envs import EnvSettings, MakeEnv, register_env
from agentrl_lab.envs.registry import ChatTools
from agentrl_lab.tasks.shop.env import JudgedOrder, Shop, shop_tools
from agentrl_lab.tasks.shop.orders import GOODS, order_chats, order_tasks
from agentrl_lab.tasks.shop.visits import careful_clerk, visit_chats, visit_tasks
from agentrl_lab.tools.toolbox import Toolbox


def shop_envs(config: EnvSettings) -> MakeEnv:
    return lambda task: JudgedOrder(task, config.tools, config.system_prompt)


def sample_shop(config: EnvSettings) -> ChatTools:
    """A shop in which every other item has run out."""
    shop = Shop({item: 3 * (n % 2) for n, item in enumerate(GOODS)})
    toolbox = Toolbox(shop_tools(shop), config.tools)
    note = (
        f"In stock: {', '.join(GOODS[1::2])}.\nRun out: {', '.join(GOODS[::2])}.\n"
        f"Try: Ada wants the {GOODS[0]}, or else the {GOODS[1]}."
    )
    return ChatTools(toolbox, toolbox.schemas, config.system_prompt, note)


register_data("orders", order_tasks)
register_data("orders", order_chats, kind="sft")
register_data("visits", visit_tasks)
register_data("visits", visit_chats, kind="sft")
register_data("careful-visits", partial(visit_chats, clerks=[careful_clerk]), kind="sft")
register_env(
    "shop",
    shop_envs,
    metric="accuracy",
    reads=("system_prompt", "tools"),
    scores=("accuracy", "tool_calls", "tool_errors"),
    chat_tools=sample_shop,
)
