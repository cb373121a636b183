"""The BabyAI build on a real model: `python -m agentrl_lab.course.walks [SEED ...]`.

The command runs the reference, and writes the results that the lesson shows.
"""

import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from agentrl_lab import exercise as marks
from agentrl_lab.course.catalogue import Course
from agentrl_lab.minimal.babyai import Episode, Policy, play_rooms
from agentrl_lab.minimal.walker import WORDS, move_log_probs, train_walker
from agentrl_lab.tasks.babyai import FIRST_SEED
from agentrl_lab.utils.files import write_text

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECORD = "labs/v0_7/recorded_babyai.json"
GOAL = 0.6
TEST_ROOMS = list(range(FIRST_SEED["test"], FIRST_SEED["test"] + 200))
TRAINING_ROOMS = list(range(FIRST_SEED["train"], FIRST_SEED["train"] + 10_000))


def real_model() -> tuple[Any, Any]:
    """SmolLM2 in float32, and its tokenizer. The first call downloads 270 MB."""
    from transformers import AutoModelForCausalLM, AutoTokenizer, logging

    logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(MODEL)


@contextmanager
def _reference_code() -> Iterator[None]:
    with patch.dict(marks.stand_ins, clear=True), patch.dict(marks.called):
        yield


def policy_of(model: Any, tokenizer: Any) -> Policy:
    """The model's policy. It remembers its answers, so make a new one after training."""
    known: dict[str, torch.Tensor] = {}

    @torch.no_grad()
    def policy(texts: list[str]) -> torch.Tensor:
        new = sorted(set(texts) - known.keys(), key=len)  # similar lengths need little padding
        for start in range(0, len(new), 32):
            part = new[start : start + 32]
            known.update(zip(part, move_log_probs(model, tokenizer, part).exp(), strict=True))
        return torch.stack([known[text] for text in texts])

    return policy


def greedy(policy: Policy) -> Policy:
    return lambda texts: torch.eye(len(WORDS))[policy(texts).argmax(dim=-1)]


def held_out_episodes(policy: Policy, rooms: int = len(TEST_ROOMS)) -> list[Episode]:
    """By the reference's environment, so that a fault in a build cannot flatter it."""
    with _reference_code():
        return play_rooms(policy, TEST_ROOMS[:rooms])


def win_rate(episodes: list[Episode]) -> float:
    return sum(reward for _, _, reward in episodes) / len(episodes)


def _measured(policy: Policy) -> dict[str, Any]:
    episodes = held_out_episodes(policy)
    lost = [episode for episode in episodes if not episode[2]]
    return {"wins": win_rate(episodes), "first": episodes[:3], "first_lost": lost[:3]}


def _run(seed: int, report: Callable[[str], None]) -> dict[str, Any]:
    model, tokenizer = real_model()
    curve: list[float] = []

    def log(reward: float) -> None:
        curve.append(reward)
        report(f"seed {seed}, step {len(curve)}: {reward:.2f}")

    random.seed(seed)
    torch.manual_seed(seed)
    began = time.process_time()
    train_walker(model, tokenizer, TRAINING_ROOMS, log)
    minutes = round((time.process_time() - began) / 60, 1)
    after = _measured(greedy(policy_of(model, tokenizer)))
    return {"seed": seed, "curve": curve, "processor_minutes": minutes, "after": after}


def record(seeds: list[int], report: Callable[[str], None] = print) -> dict[str, Any]:
    """Train once for each seed, and measure the starts and the results on the test rooms."""
    runs = [_run(seed, report) for seed in seeds]
    torch.manual_seed(0)
    untrained = policy_of(*real_model())
    starts = {
        "untrained, greedy": _measured(greedy(untrained)),
        "untrained, sampled": _measured(untrained),
        "random moves": _measured(lambda texts: torch.ones(len(texts), len(WORDS))),
    }
    return {"model": MODEL, "starts": starts, "runs": runs}


if __name__ == "__main__":
    results = record([int(seed) for seed in sys.argv[1:]] or [0, 1])
    write_text(Course.find().root / RECORD, json.dumps(results) + "\n")
