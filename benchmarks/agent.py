"""Time training steps of `calculator` through `env=tools`, and the same ones through `agent=`."""

import json
import statistics
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch

from agentrl_lab.data import Task
from agentrl_lab.tools import calculator
from agentrl_lab.train.builder import build
from agentrl_lab.train.resolve import load_config

STEPS, REPEATS = 10, 3


async def bare_agent(task: Task, base_url: str) -> str:
    """With no framework, nearly all of its time is the library's."""
    address, messages = urlsplit(base_url), [{"role": "user", "content": task.query}]
    while True:
        connection = HTTPConnection(address.netloc)
        body = json.dumps({"messages": messages, "tools": [calculator.schema]}).encode()
        headers = {"Content-Type": "application/json"}
        connection.request("POST", f"{address.path}/chat/completions", body, headers)
        with connection.getresponse() as response:
            message = json.load(response)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return str(message["content"])
        messages.append(message)
        for call in message["tool_calls"]:
            result = calculator(str(json.loads(call["function"]["arguments"]).get("expression")))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def seconds_a_step(keys: dict[str, Any]) -> float:
    trainer, _ = build(load_config("calculator", keys))
    trainer.step()  # starts the server
    began = time.perf_counter()
    for _ in range(STEPS):
        trainer.step()
    return (time.perf_counter() - began) / STEPS


if __name__ == "__main__":
    torch.set_num_threads(1)
    sides: dict[str, dict[str, Any]] = {
        "env=tools": {},
        "an agent with no framework": {"agent": bare_agent},
        "the openai client": {
            "agent": Path(__file__).parents[1] / "examples/agents/openai_agent.py"
        },
    }
    rounds = [[seconds_a_step(keys) for keys in sides.values()] for _ in range(REPEATS)]
    for number, name in enumerate(sides):
        seconds = statistics.median(times[number] for times in rounds)
        ratio = statistics.median(times[number] / times[0] for times in rounds)
        print(f"{name}: {seconds:.2f} s a step, {ratio:.1f} times as long")
