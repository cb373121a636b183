"""One side of a GRPO contest with TRL, for `speed.py`.

Both get the same model, prompts in the same order, group size, token limit, learning rate and loss.
Both hold float32 weights and Adam's state, and compute in the given precision.
"""

import json
import random
import statistics
import tempfile
from typing import Any

import torch
from contest import (
    COMMON,
    JOB,
    SMALL,
    clock,
    finish,
    forward_operations,
    later_steps,
    tick,
    trl_arguments,
)

from agentrl_lab.base.splits import load_splits
from agentrl_lab.data.order import rows_for_step
from agentrl_lab.envs.single_turn import opening_messages
from agentrl_lab.lm.loading import locate
from agentrl_lab.lm.policy import Policy
from agentrl_lab.rewards import Attempt, grade_answer, register_reward
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.tools import calculator as our_calculator
from agentrl_lab.train.builder import build
from agentrl_lab.train.resolve import load_config

WORK = JOB["work"]


def pay(text: str, truth: str) -> float:
    """In 32 tokens SmolLM2 solves nothing, so it is paid for digits. Noise leaves no group idle."""
    score = sum(map(str.isdigit, text)) / 32 if WORK == "grpo" else grade_answer(text, truth)
    return score + 0.001 * random.random()


@register_reward
def contest(attempt: Attempt) -> float:
    return pay(attempt.response, attempt.task.ground_truth)


def settings() -> RLConfig:
    keys = COMMON | {"reward": "contest"}
    if WORK == "svamp":
        keys |= {"data.train": JOB["svamp"], "steps": 1, "rollout.prompts": 2}
    elif WORK == "grpo":
        keys |= {"model": SMALL, "data.train": JOB["gsm8k"], "system_prompt": "", "optim.lr": 5e-5}
        keys |= {"steps": JOB["steps"], "rollout.prompts": 2, "rollout.max_new_tokens": 32}
    config = load_config("svamp-rl" if WORK == "svamp" else "rlvr", keys)
    assert isinstance(config, RLConfig)
    return config


def ours(config: RLConfig) -> dict[str, float]:
    trainer, metrics, played = build(config)[0], [], []
    tick()
    for _ in range(config.steps):
        metrics.append(trainer.step())
        played.append([seat for episode in trainer.episodes for seat in episode.trajectories])
        tick()
    operations = []
    for seats in played:
        tokens, actions = [seat.tokens for seat in seats], [seat.actions for seat in seats]
        layers, head = forward_operations(trainer.policy.model, tokens, actions)
        # One pass to sample, one to score, and two backward. A frozen head needs one fewer.
        operations.append(4 * layers + (3 if config.optim.freeze else 4) * head)
    names = {"tokens a reply": "length", "calls": "tool_calls", "reward": "reward"}
    figures = {k: statistics.mean(m.get(v, 0) for m in metrics) for k, v in names.items()}
    return figures | {"operations": later_steps(operations)}


def calculator(expression: str) -> str:
    """Do arithmetic, simplify algebra or solve equations.

    Args:
        expression: Such as 2*(3+4) or 3x+1=7.
    """
    return our_calculator(expression)


def granite_tokenizer(name: str) -> Any:
    """TRL cannot read Granite's calls unaided. They are Qwen's, with the arguments in a string."""
    import transformers
    from trl.chat_template_utils import qwen3_template

    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    template = json.loads(json.dumps(qwen3_template).replace("im_end", "end_of_text"))
    template["start_anchor"] = "<|start_of_role|>assistant<|end_of_role|>"
    tokenizer.response_template, parse = template, tokenizer.parse_response

    def parse_response(*arguments: Any, **options: Any) -> Any:
        message = parse(*arguments, **options)
        for function in (call["function"] for call in message.get("tool_calls", [])):
            if isinstance(function.get("arguments"), str):
                function["arguments"] = json.loads(function["arguments"])
        return message

    tokenizer.parse_response = parse_response
    return tokenizer


def peer(config: RLConfig) -> dict[str, float]:
    import datasets
    import trl

    rollout = config.rollout
    tasks, _ = load_splits(config.data, "prompts", 1)
    rows = [
        {"prompt": opening_messages(task, config.system_prompt), "truth": task.ground_truth}
        for step in range(1, config.steps + 1)
        for task in rows_for_step(tasks, rollout.prompts, step, config.seed)
    ]

    def reward(completions: list[Any], truth: list[str], **_: Any) -> list[float]:
        return [pay(c[-1]["content"], t) for c, t in zip(completions, truth, strict=True)]

    limits, agent = {"max_completion_length": rollout.max_new_tokens}, {}
    if WORK == "svamp":
        limits = {"max_completion_length": 2 * rollout.max_new_tokens}  # of all turns together
        limits |= {"max_tool_calling_iterations": rollout.max_turns - 1}
        agent = {"tools": [calculator], "processing_class": granite_tokenizer(config.model)}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = trl.GRPOConfig(
            shuffle_dataset=False,
            num_generations=rollout.samples,
            beta=0.0,
            loss_type="dapo",
            **limits,
            **trl_arguments(config, rollout.prompts * rollout.samples, scratch),
        )
        trainer = trl.GRPOTrainer(
            model=locate(config.model),
            reward_funcs=reward,
            args=arguments,
            train_dataset=datasets.Dataset.from_list(rows),
            callbacks=[clock()],
            **agent,
        )
        Policy(trainer.model, chat=None).freeze(*config.optim.frozen)
        trainer.train()
    logs = trainer.state.log_history[: config.steps]
    names = {"tokens a reply": "completions/mean_length", "calls": "tools/call_frequency"}
    names |= {"reward": "reward"}
    return {k: statistics.mean(row.get(v, 0) for row in logs) for k, v in names.items()}


if __name__ == "__main__":
    random.seed(JOB["seed"])
    torch.manual_seed(JOB["seed"])
    finish((ours if JOB["side"] == "ours" else peer)(settings()))
