"""Exercise tool_turn, from notebooks/v0_5_1_tools.ipynb.

Check it:  pytest labs/v0_5 -k tool_turn
Stuck?     agentrl-lab hint tool_turn
"""

from agentrl_lab.envs.protocol import Turn
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.messages import Message
from agentrl_lab.rewards.answers import grade_answer
from agentrl_lab.tools.toolbox import Observation


def tool_turn(reply: str, observations: list[Observation], truth: str) -> Turn:
    """The tool environment's move, after a reply's calls have been run.

    A reply that made calls, even failed ones, is not final, whatever else it says. The seat `SEAT`
    is asked again with a list of messages, `{"role": "tool", "content": text}` for each call in
    order. The scores are `tool_calls`, how many it made, and `tool_errors`, how many failed, even
    if that is 0.

    A reply with no call is final, so nobody is asked. Its one score is `accuracy`: 1.0 or 0.0 by
    `grade_answer(reply, truth)`. With no truth there is no score.

    The turn's reward stays 0. A separate reward function pays, once the episode is over.

    Args:
        reply: what the model wrote.
        observations: one for each call in the reply, with its `text`, and with a `failure` that is
            None if the call worked. Leave the list unchanged.
        truth: the right answer, or "" if the task has none.
    """
    raise NotImplementedError  # Replace this line with your code.
