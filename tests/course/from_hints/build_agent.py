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
    results = []
    for call in parse_tool_calls(reply):
        if call is None:
            results.append("Error: malformed call.")
        elif call.name != "calculator":
            results.append("Error: no such tool. Tools: calculator.")
        elif not isinstance(call.arguments.get("expression"), str):
            results.append("Error: expression must be a string.")
        else:
            results.append(calculator(call.arguments["expression"]))
    return results


def result_tokens(tokenizer: Any, results: list[str]) -> list[int]:
    """Stage 2. Return the ids between a reply's end token and the start of the next reply.

    They are what the tokenizer's template puts there in a whole chat, with a `tool` message for
    each result. The end token is `tokenizer.eos_token`. Add nothing, such as a start token.
    """
    stand_in = "THE_REPLY"
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": stand_in}]
    chat += [{"role": "tool", "content": result} for result in results]
    text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    rest = text.split(stand_in, 1)[1].split(tokenizer.eos_token, 1)[1]
    return tokenizer.encode(rest, add_special_tokens=False)


def play_agents(model: Any, tokenizer: Any, questions: list[str]) -> tuple[list[Row], list[str]]:
    """Stage 3. Play an episode for each question. Return the rows, and the text of each last reply.

    Sample replies of at most 24 tokens, for all unfinished episodes together. An episode ends with
    a reply that makes no call or lacks its end token, or with its fourth reply. A row ends there.
    """
    rows, texts, end = [], [""] * len(questions), tokenizer.eos_token_id
    for question in questions:
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, tools=SCHEMAS, add_generation_prompt=True)
        rows.append((list(prompt["input_ids"]), [False] * len(prompt["input_ids"])))
    playing = list(range(len(questions)))
    for turn in range(1, 5):
        if not playing:
            break
        replies = generate(model, [list(rows[number][0]) for number in playing], 24, end)
        continuing = []
        for number, reply in zip(playing, replies, strict=True):
            ids, written = rows[number]
            ids += reply
            written += [True] * len(reply)
            texts[number] = tokenizer.decode(reply, skip_special_tokens=True)
            results = run_calls(texts[number])
            if results and reply[-1] == end and turn < 4:
                observation = result_tokens(tokenizer, results)
                ids += observation
                written += [False] * len(observation)
                continuing.append(number)
        playing = continuing
    return rows, texts


def train_agent(
    model: Any, tokenizer: Any, tasks: list[Task], reward: Reward, log: Log, steps: int = 20
) -> None:
    """Stage 4. Train just as `train_grpo` does. `reward` reads each episode's last reply."""
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    for _ in range(steps):
        batch = [task for task in random.sample(tasks, 8) for _ in range(8)]
        rows, texts = play_agents(model, tokenizer, [question for question, _ in batch])
        pairs = zip(texts, batch, strict=True)
        rewards = [float(reward(text, truth)) for text, (_, truth) in pairs]
        grpo_update(model, optimizer, rows, row_advantages(rewards, 8), epochs=1)
        log(sum(rewards) / len(rewards))
