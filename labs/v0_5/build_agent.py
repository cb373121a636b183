"""A tool agent: GRPO over several turns, with the loss on the model's own tokens only.

The goal is to get over 90% of the held-out word problems right. The chat template gives the tokens:
`tokenizer.apply_chat_template(chat, tools=SCHEMAS, add_generation_prompt=True)["input_ids"]`.

This build is from notebooks/v0_5_3_build.ipynb. Each stage is graded alone.

Check it:  pytest labs/v0_5 -k build_agent
Stuck?     agentrl-lab hint NAME_OF_THE_STAGE
"""

import random
from collections.abc import Callable
from typing import Any

import torch

from agentrl_lab.minimal.grpo import Reward, Task, grpo_update, row_advantages
from agentrl_lab.minimal.sampler import generate
from agentrl_lab.minimal.sft import Row
from agentrl_lab.tools import calculator
from agentrl_lab.tools.calls import parse_tool_calls

SCHEMAS = [calculator.schema]
Log = Callable[[float], None]


def run_calls(reply: str) -> list[str]:
    """Stage 1. Return the result of each call in a reply. No reply may make this raise.

    A good call names `calculator`, and has a string under `expression`. Its result is
    `calculator(expression)`. The result of any other call is a text that starts with "Error".
    """
    raise NotImplementedError  # Replace this line with your code.


def result_tokens(tokenizer: Any, results: list[str]) -> list[int]:
    """Stage 2. Return the ids between a reply's end token and the start of the next reply.

    They are what the tokenizer's template puts there in a whole chat, with a `tool` message for
    each result. The end token is `tokenizer.eos_token`. Add nothing, such as a start token.
    """
    raise NotImplementedError  # Replace this line with your code.


def play_agents(model: Any, tokenizer: Any, questions: list[str]) -> tuple[list[Row], list[str]]:
    """Stage 3. Play an episode for each question. Return the rows, and the text of each last reply.

    Sample replies of at most 24 tokens, for all unfinished episodes together. An episode ends with
    a reply that makes no call or lacks its end token, or with its fourth reply. A row ends there.
    """
    raise NotImplementedError  # Replace this line with your code.


def train_agent(
    model: Any, tokenizer: Any, tasks: list[Task], reward: Reward, log: Log, steps: int = 20
) -> None:
    """Stage 4. Train just as `train_grpo` does. `reward` reads each episode's last reply."""
    raise NotImplementedError  # Replace this line with your code.
