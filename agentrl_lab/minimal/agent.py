"""A tool agent: GRPO over several turns, with the loss on the model's own tokens only.

The goal is to get over 90% of the held-out word problems right. The chat template gives the tokens:
`tokenizer.apply_chat_template(chat, tools=SCHEMAS, add_generation_prompt=True)["input_ids"]`.
"""

import random
from collections.abc import Callable
from typing import Any

import torch

from agentrl_lab.exercise import exercise
from agentrl_lab.minimal.grpo import Reward, Task, grpo_update, row_advantages
from agentrl_lab.minimal.sampler import generate
from agentrl_lab.minimal.sft import Row
from agentrl_lab.tools import calculator
from agentrl_lab.tools.calls import parse_tool_calls

SCHEMAS = [calculator.schema]
Log = Callable[[float], None]


@exercise("v0_5")
def run_calls(reply: str) -> list[str]:
    """Stage 1. Return the result of each call in a reply. No reply may make this raise.

    A good call names `calculator`, and has a string under `expression`. Its result is
    `calculator(expression)`. The result of any other call is a text that starts with "Error".
    """
    results = []
    for call in parse_tool_calls(reply):
        expression = call.arguments.get("expression") if call else None
        if call and call.name == "calculator" and isinstance(expression, str):
            results.append(calculator(expression))
        else:
            results.append("Error: call calculator with an expression.")
    return results


@exercise("v0_5")
def result_tokens(tokenizer: Any, results: list[str]) -> list[int]:
    """Stage 2. Return the ids between a reply's end token and the start of the next reply.

    They are what the tokenizer's template puts there in a whole chat, with a `tool` message for
    each result. The end token is `tokenizer.eos_token`. Add nothing, such as a start token.
    """
    chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "THE_REPLY"}]
    chat += [{"role": "tool", "content": result} for result in results]
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    after = text.partition("THE_REPLY" + tokenizer.eos_token)[2]
    return tokenizer.encode(after, add_special_tokens=False)


@exercise("v0_5")
def play_agents(model: Any, tokenizer: Any, questions: list[str]) -> tuple[list[Row], list[str]]:
    """Stage 3. Play an episode for each question. Return the rows, and the text of each last reply.

    Sample replies of at most 24 tokens, for all unfinished episodes together. An episode ends with
    a reply that makes no call or lacks its end token, or with its fourth reply. A row ends there.
    """
    rows: list[Row] = []
    for question in questions:
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, tools=SCHEMAS, add_generation_prompt=True)
        rows.append((prompt["input_ids"], [False] * len(prompt["input_ids"])))
    texts, playing = [""] * len(rows), list(range(len(rows)))
    for turn in range(4):
        replies = generate(model, [rows[n][0] for n in playing], 24, tokenizer.eos_token_id)
        going_on = []
        for n, reply in zip(playing, replies, strict=True):
            texts[n] = tokenizer.decode(reply, skip_special_tokens=True)
            results, read = run_calls(texts[n]), []
            if results and reply[-1] == tokenizer.eos_token_id and turn < 3:
                read = result_tokens(tokenizer, results)
                going_on.append(n)
            ids, written = rows[n]
            rows[n] = ids + reply + read, written + [True] * len(reply) + [False] * len(read)
        playing = going_on
        if not playing:
            break
    return rows, texts


@exercise("v0_5")
def train_agent(
    model: Any, tokenizer: Any, tasks: list[Task], reward: Reward, log: Log, steps: int = 20
) -> None:
    """Stage 4. Train just as `train_grpo` does. `reward` reads each episode's last reply."""
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    for _ in range(steps):
        chosen = [task for task in random.sample(tasks, 8) for _ in range(8)]
        rows, texts = play_agents(model, tokenizer, [question for question, _ in chosen])
        rewards = []
        for text, (_, truth) in zip(texts, chosen, strict=True):
            rewards.append(float(reward(text, truth)))
        grpo_update(model, optimizer, rows, row_advantages(rewards, size=8), epochs=1)
        log(sum(rewards) / len(rewards))
