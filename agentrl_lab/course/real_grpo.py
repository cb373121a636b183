"""Record `examples/real_grpo.py` and its controls: `python -m agentrl_lab.course.real_grpo`."""

import json
import random
import time
from types import ModuleType
from typing import Any

import torch

from agentrl_lab.course.catalogue import Course
from agentrl_lab.utils.files import write_text
from agentrl_lab.utils.plugins import run_file

RECORD = "labs/v0_7/recorded_grpo.json"
SEEDS = (1,)  # the lesson itself runs seed 0
MORE_EXAMPLES = [
    ("Paris, violin, rain. Which is a city?", "Paris"),
    ("cloud, desk, tennis. Which is a sport?", "tennis"),
    ("river, piano, bread. Which is an instrument?", "piano"),
]


def load_program() -> ModuleType:
    return run_file(Course.find().root / "examples" / "real_grpo.py")


def _fresh(program: ModuleType, seed: int) -> tuple[Any, Any]:
    random.seed(seed)
    torch.manual_seed(seed)
    return program.load()


def grpo_run(program: ModuleType, seed: int) -> dict[str, Any]:
    model, tokenizer = _fresh(program, seed)
    curve: list[float] = []
    began = time.process_time()
    program.train(model, tokenizer, curve.append)
    minutes = round((time.process_time() - began) / 60, 1)
    after = program.measure(model, tokenizer, program.draw_tests(), greedy=True)
    return {"seed": seed, "curve": curve, "processor_minutes": minutes, **after}


def prompt_controls(program: ModuleType) -> dict[str, dict[str, Any]]:
    """The untrained model, with the program's prompt and with two others."""
    model, tokenizer = _fresh(program, 0)
    longer = list(program.OPENING)
    for question, word in MORE_EXAMPLES:
        longer += [{"role": "user", "content": question}, {"role": "assistant", "content": word}]
    ways = {
        "untrained, greedy": {"greedy": True},
        "untrained, sampled": {},
        "no example, greedy": {"greedy": True, "opening": program.OPENING[:1]},
        "four examples, greedy": {"greedy": True, "opening": longer},
    }
    tests = program.draw_tests()
    return {name: program.measure(model, tokenizer, tests, **how) for name, how in ways.items()}


def sft_control(program: ModuleType, steps: int = 16, size: int = 4) -> dict[str, Any]:
    """SFT on as many questions as GRPO sees. It is GRPO's loss, with an advantage of 1."""
    model, tokenizer = _fresh(program, 0)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, lr=5e-4)
    began = time.process_time()
    for _ in range(steps):
        optimizer.zero_grad()
        for question, word in (program.draw_task(random) for _ in range(size)):
            chat = [*program.OPENING, {"role": "user", "content": question}]
            prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
            reply = [*tokenizer.encode(word), tokenizer.eos_token_id]
            ids, written = torch.tensor([prompt + reply]), torch.ones(1, len(reply)).bool()
            program.grpo_loss(model, ids, torch.ones_like(ids), written, torch.ones(1)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
    minutes = round((time.process_time() - began) / 60, 1)
    after = program.measure(model, tokenizer, program.draw_tests(), greedy=True)
    return {"processor_minutes": minutes, **after}


def record() -> dict[str, Any]:
    program = load_program()
    runs = [grpo_run(program, seed) for seed in SEEDS]
    return {"runs": runs, "controls": prompt_controls(program) | {"SFT": sft_control(program)}}


if __name__ == "__main__":
    write_text(Course.find().root / RECORD, json.dumps(record()) + "\n")
