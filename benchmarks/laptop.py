"""Time a step of the work that users do with real models, and measure the whole run's peak memory.

It goes through `train` alone, with default settings, so it runs in any release's checkout too.
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

JOB = json.loads(sys.argv[1])
if JOB["side"] == "peer" and JOB["work"] != "calls-trl":
    sys.path.insert(0, JOB["against"])

from agentrl_lab.train import train  # noqa: E402
from agentrl_lab.train.memory import MemoryGauge  # noqa: E402

GRANITE, SMOL = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA, luck = Path(JOB["data"]), random.Random(JOB["seed"])
Work = tuple[str, dict[str, Any]]


def noise(attempt: Any) -> float:
    """So that every group has a gradient, whatever the model writes."""
    return luck.random()


class StartedAdam(torch.optim.Adam):
    """Its state is in memory from the start, so that the first step's peak is a later step's."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for weight in (weight for group in self.param_groups for weight in group["params"]):
            weight.grad = torch.zeros_like(weight)
        self.step()
        self.zero_grad()


def snips() -> tuple[list[dict[str, Any]], list[tuple[str, dict[str, Any]]]]:
    """A tool for each kind of request, and some requests with their calls."""
    tools, requests = [], []
    for file in sorted(DATA.glob("snips/*/validate_*.json")):
        ((name, rows),) = json.loads(file.read_text(encoding="utf-8", errors="replace")).items()
        slots = {p["entity"]: {"type": "string"} for r in rows for p in r["data"] if "entity" in p}
        parameters = {"type": "object", "properties": slots}
        function = {"name": name, "description": f"{name}.", "parameters": parameters}
        tools.append({"type": "function", "function": function})
        for parts in (row["data"] for row in rows):
            arguments = {part["entity"]: part["text"] for part in parts if "entity" in part}
            requests.append(
                ("".join(p["text"] for p in parts), {"name": name, "arguments": arguments})
            )
    return tools, luck.sample(requests, 60)


def articles() -> list[dict[str, Any]]:
    (file,) = DATA.glob("xquad/*.en.json")
    return [p for article in json.loads(file.read_bytes())["data"] for p in article["paragraphs"]]


def calls(folder: Path) -> Work:
    from agentrl_lab.envs import Turn

    tools, requests = snips()

    class OneCall:
        def __init__(self, task: Any) -> None:
            self.query = task.query

        def reset(self) -> Turn:
            return Turn({"assistant": [{"role": "user", "content": self.query}]}, tools=tools)

        def step(self, replies: Any) -> Turn:
            return Turn(reward=luck.random())

    rows = [{"question": query} for query, _ in requests]
    keys = {"model": GRANITE, "env": OneCall, "data.train": rows, "lora.rank": 16}
    return "rlvr", keys | {"rollout.prompts": 8, "rollout.samples": 6, "rollout.max_new_tokens": 64}


def calls_in_trl(folder: Path) -> float:
    """The same step, in micro-batches of two rows, which hold about as much as ours."""
    import datasets
    import peft
    import trl
    from contest import clock, ticks, trl_arguments

    from agentrl_lab.train.resolve import load_config

    tools, requests = snips()
    rows = [{"prompt": [{"role": "user", "content": query}]} for query, _ in requests]
    config = load_config("rlvr", {"model": GRANITE, "steps": 1, "seed": JOB["seed"]})
    options = trl_arguments(config, 48, str(folder))
    options |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 24}
    trainer = trl.GRPOTrainer(
        model=GRANITE,
        reward_funcs=lambda completions, **_: [luck.random() for _ in completions],
        args=trl.GRPOConfig(num_generations=6, max_completion_length=64, beta=0.0, **options),
        train_dataset=datasets.Dataset.from_list(rows),
        peft_config=peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
        callbacks=[clock()],
    )
    # TRL would run any tool that it is given, so the template is handed the schemas directly.
    tokenizer = trainer.processing_class
    tokenizer.chat_template = f"{{%- set tools = {json.dumps(tools)} %}}" + tokenizer.chat_template
    assert len(tokenizer.apply_chat_template(rows[0]["prompt"])["input_ids"]) > 800
    trainer.train()
    return ticks[1] - ticks[0]


def search(folder: Path) -> Work:
    paragraphs = articles()
    (folder / "documents").mkdir()
    for number, paragraph in enumerate(paragraphs):
        (folder / f"documents/{number}.txt").write_text(paragraph["context"], encoding="utf-8")
    asked = [paragraph["qas"][0] for paragraph in luck.sample(paragraphs, 40)]
    rows = [{"question": qa["question"], "answer": qa["answers"][0]["text"]} for qa in asked]
    prompt = "Search the documents for each fact that you need. Then answer in a few words."
    keys = {"model": GRANITE, "data.train": rows, "search.documents": folder / "documents"}
    return "search", keys | {"reward": noise, "system_prompt": prompt, "eval.metric": "reward"}


def sft_calls(folder: Path) -> Work:
    tools, requests = snips()
    chats = [
        [{"role": "user", "content": query}, {"role": "assistant", "tool_calls": [{"function": c}]}]
        for query, c in requests
    ]
    rows = [{"messages": chat, "tools": tools} for chat in chats]
    return "sft", {"model": GRANITE, "data.train": rows, "lora.rank": 16, "batch_size": 24}


def sft_long(folder: Path) -> Work:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    ids = tokenizer.encode(" ".join(paragraph["context"] for paragraph in articles()[:100]))
    texts = [("Go on.", ids[:2960]), ("Say more.", ids[3000:5960]), ("Hello.", ids[:8])]
    rows = [{"prompt": asked, "completion": tokenizer.decode(reply)} for asked, reply in texts]
    keys = {"model": SMOL, "data.train": rows[:2], "data.eval": rows[2:], "lora.rank": 16}
    return "sft", keys | {"batch_size": 1, "max_length": 4096}


def turns(folder: Path) -> Work:
    """Shaped like a walk in BabyAI: eight views, each in a new context, and three legal moves."""
    from agentrl_lab.envs import Turn

    moves = {"left": (1, -1), "right": (1, 1), "forward": (-1, 0)}

    class Walk:
        def __init__(self, task: Any) -> None:
            room = random.Random(task.query)
            self.things = [
                (kind, room.randint(1, 5), room.randint(-3, 3)) for kind in ("ball", "box")
            ]
            self.left = 8

        def reset(self, reward: float = 0.0) -> Turn:
            view = " ".join(
                f"The red {kind} is {ahead % 6} forward and {side} to the right."
                for kind, ahead, side in self.things
            )
            chat = [
                {"role": "system", "content": "You are in a room. Reply left, right or forward."},
                {"role": "user", "content": f"{view} Go to the red ball."},
            ]
            seat = "assistant"
            return Turn({seat: chat}, reward=reward, choices={seat: [*moves]}, new_context=[seat])

        def step(self, replies: Any) -> Turn:
            self.left, (forward, side) = self.left - 1, moves[replies["assistant"].text]
            self.things = [(kind, a + forward, b + side) for kind, a, b in self.things]
            return self.reset() if self.left else Turn(reward=luck.random())

    keys = {
        "model": SMOL,
        "env": Walk,
        "data.train": [{"question": f"room {n}"} for n in range(60)],
    }
    keys |= {"rollout.prompts": 8, "rollout.samples": 6, "rollout.max_new_tokens": 8}
    return "rlvr", keys | {
        "algo.minibatches": 2,
        "algo.entropy_coef": 0.02,
        "optim.freeze": "embed",
    }


def through_train(folder: Path) -> dict[str, float]:
    recipe, keys = globals()[JOB["work"].removesuffix("-trl").replace("-", "_")](folder)
    keys |= {"seed": JOB["seed"], "precision": JOB["precision"], "device": JOB["device"]}
    with patch("torch.optim.Adam", StartedAdam):
        run = train(recipe, keys | {"steps": 1, "eval.limit": 1}, out=folder / "run", quiet=True)
    figures = {"seconds": run.metrics[-1]["seconds"]}
    if JOB["side"] == "ours":
        from agentrl_lab.train.memory import expected_bytes
        from agentrl_lab.train.resolve import load_config

        config = load_config(recipe, keys)
        figures["expected GB"] = expected_bytes(config, torch.device(JOB["device"])) / 1e9
    return figures


if __name__ == "__main__":
    memory = MemoryGauge()
    with tempfile.TemporaryDirectory() as scratch:
        if JOB["work"] == "calls-trl" and JOB["side"] == "peer":
            figures = {"seconds": calls_in_trl(Path(scratch))}
        else:
            figures = through_train(Path(scratch))
    print(json.dumps(figures | {"peak GB": (memory.peak() or 0) / 1e9}))
