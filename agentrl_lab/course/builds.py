"""What the builds train on, and how their results are measured. Graders and notebooks share it."""

import functools
import inspect
import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch

from agentrl_lab.data.registry import GENERATED
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.minimal.reinforce import greedy_return
from agentrl_lab.rewards import grade_answer
from agentrl_lab.train import evaluate

Log = Callable[[float], None]


@dataclass(frozen=True)
class Goal:
    """Where a build starts, and what it must reach.

    Attributes:
        recipe: the library's recipe for the same work, which also measures the result.
        model: the bundled model to start from. CartPole has none.
    """

    recipe: str
    figure: str
    target: float
    model: str = ""


GOALS = {
    "train_reinforce": Goal("cartpole-reinforce", "mean return", 475),
    "train_ppo": Goal("cartpole-ppo", "mean return", 475),
    "train_sft": Goal("sft", "share of instructions followed", 0.8, "tiny"),
    "train_dpo": Goal("dpo", "win rate", 0.7, "tiny-sft"),
    "train_grpo": Goal("rlvr", "accuracy", 0.9, "tiny"),
    "train_dapo": Goal("rlvr", "accuracy", 0.9, "tiny"),
    "train_agent": Goal("calculator", "accuracy", 0.9, "tiny"),
}


def pretrained(name: str = "tiny") -> tuple[Any, Any]:
    """A bundled model and its tokenizer, as transformers loads them."""
    policy = load_policy(name, "cpu")
    return policy.model, policy.chat.tokenizer


@functools.cache
def training_data(recipe: str) -> list[Any]:
    """The rows that a recipe trains on, as plain lists and tuples."""
    if recipe == "sft":
        chats: list[Any] = GENERATED["instructions", "sft"].rows(held_out=False)
        return [chat.messages for chat in chats]
    if recipe == "dpo":
        pairs: list[Any] = GENERATED["stories", "preferences"].rows(held_out=False)
        return [(pair.task.query, pair.chosen, pair.rejected) for pair in pairs]
    name = "sums" if recipe == "rlvr" else "word-problems"
    tasks: list[Any] = GENERATED[name, "prompts"].rows(held_out=False)
    return [(task.query, task.ground_truth) for task in tasks]


def right_answer(reply: str, truth: str) -> float:
    """The builds' reward. `grade_answer` gives a bool, and a tensor of those has no mean."""
    return float(grade_answer(reply, truth))


def run_build(
    train: Callable[..., Any], goal: Goal, log: Log, seed: int = 0, **options: Any
) -> Any:
    """Call a build's last stage, and return the trained policy or language model."""
    random.seed(seed)
    torch.manual_seed(seed)
    if not goal.model:
        env = gym.make("CartPole-v1")
        env.reset(seed=seed)
        return train(env, log, **options)
    model, tokenizer = pretrained(goal.model)
    reward = [right_answer] if goal.figure == "accuracy" else []
    train(model, tokenizer, list(training_data(goal.recipe)), *reward, log, **options)
    return model


def held_out_score(trained: Any, goal: Goal, cases: int = 300) -> float:
    """By the library's own measure, so that a fault in a build cannot flatter it."""
    if not goal.model:
        env = gym.make("CartPole-v1")
        env.reset(seed=10**6)  # starts that training has not seen
        return inspect.unwrap(greedy_return)(env, trained, max(1, cases // 10))
    with tempfile.TemporaryDirectory() as folder:
        trained.save_pretrained(folder)
        pretrained(goal.model)[1].save_pretrained(folder)
        keys = {"model": goal.model, "eval.limit": cases}
        result = evaluate(Path(folder), keys, recipe=goal.recipe)
    return result.figures[result.metric]
