"""The table that puts RL beside its two controls: the best logit bias, and rejection sampling."""

from functools import partial

import torch

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.course.trials import Experiment, MakeTrainer
from agentrl_lab.envs import ToolEnv
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards import answer
from agentrl_lab.rewards.shaping import tool_calls
from agentrl_lab.rl import Advantages, RLTrainer, Rollouts
from agentrl_lab.tasks.word_problems import faulty_calculator, word_problem_tasks
from agentrl_lab.tools import Toolbox
from benchmarks.results.study import EachSeed, Figure, Study, Table

# A call's cost, the calculator's error rate, and the steps.
CALCULATORS = {
    "Free, exact": (0.0, 0.0, 24),
    "0.6 a call, exact": (0.6, 0.0, 48),
    "0.4 a call, wrong 30% of the time": (0.4, 0.3, 48),
}


def tool_controls(study: Study) -> Table:
    table, held_out = {}, word_problem_tasks(200, held_out=True)
    for name, (cost, error_rate, steps) in CALCULATORS.items():
        make_trainer = partial(_calculator_trainer, cost=cost, error_rate=error_rate)
        work = partial(_rewards, Experiment(held_out, steps), make_trainer)
        table[name] = _cells(study.once("tool-controls", CALCULATORS[name], work))
    return table


def _calculator_trainer(seed: int, cost: float, error_rate: float) -> RLTrainer:
    policy, toolbox = load_policy("tiny", "cpu"), Toolbox([faulty_calculator(error_rate, seed)])
    rollouts = Rollouts(
        word_problem_tasks(4000, held_out=False),
        lambda task: ToolEnv(task, toolbox),
        rewards=[answer, tool_calls],
        reward_weights=[1, -cost],
        max_new_tokens=24,
        max_turns=4,
        seed=seed,
    )
    optimizer = torch.optim.Adam(policy.parameters(), lr=2e-4)
    advantages = Advantages(centred_advantages)
    return RLTrainer(policy, rollouts, optimizer=optimizer, advantages=advantages)


def _rewards(experiment: Experiment, make_trainer: MakeTrainer) -> list[list[float]]:
    rows = [*experiment.controls(make_trainer).values()]
    rows.append([trial.held_out for trial in experiment.train(make_trainer)])
    return [[figures["reward"] for figures in seeds] for seeds in rows]


def _cells(rewards: list[list[float]]) -> dict[str, Figure]:
    columns = "Start, sampled", "Start, greedy", "Logit bias", "Rejection sampling", "RL"
    return {name: EachSeed(each, ".2f") for name, each in zip(columns, rewards, strict=True)}
