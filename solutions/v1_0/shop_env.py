"""Exercise shop_env, from notebooks/v1_0_1_capstone.ipynb.

Check it:  pytest labs/v1_0 -k shop_env
Stuck?     agentrl-lab hint shop_env
"""

from collections.abc import Mapping
from dataclasses import replace

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Env, Reply, Turn
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.envs.tool_use import ToolEnv
from agentrl_lab.tasks.shop.env import Shop, shop_reward, shop_tools
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings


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
