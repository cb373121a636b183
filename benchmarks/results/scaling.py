"""The tables for stale samples, and for choosing which groups to train on."""

from functools import partial

import torch

from agentrl_lab.train.builder import build
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.seeds import derive_seed
from benchmarks.results.study import SAMPLED, EachSeed, Figure, Keys, Study, Table


def staleness(study: Study) -> Table:
    fresh = SAMPLED | {"steps": 40, "rollout.prompts": 4, "optim.lr": 3e-4, "eval.limit": 100}
    stale, variants = fresh | {"rollout.staleness": 12}, {"Fresh samples": fresh}
    for name in "none", "tis", "icepop", "seq-mask-tis":
        variants[f"`{name}`"] = stale | {"algo.correction": name}
    variants["`tis`, with `algo.correction_low=0.5`"] = variants["`tis`"] | {
        "algo.correction_low": 0.5
    }
    variants["`tis`"] = stale  # the default
    after = {name: study.train("rlvr", keys).after() for name, keys in variants.items()}
    return {
        name: {"After": Figure(it.values, ".0%"), "Each seed": EachSeed(it.values, ".0%")}
        for name, it in after.items()
    }


def selection(study: Study) -> Table:
    table = {}
    for method in "all", "filter", "balanced":
        chosen = {"selection.method": method}
        keys = chosen | SAMPLED | {"rollout.samples": 4, "eval.limit": 100}
        easy = _budgeted(study, "calculator", keys, {"sampled_tokens": 25_000})
        budgets = {"steps": 30, "sampled_tokens": 30_000}
        hard = _budgeted(study, "cipher", chosen | {"steps": 500}, budgets)
        table[f"`{method}`"] = {
            "`calculator`, 25,000 tokens": easy["sampled_tokens"],
            "`cipher`, 30 steps": hard["steps"],
            "`cipher`, 30,000 tokens": hard["sampled_tokens"],
        }
    return table


def _budgeted(study: Study, recipe: str, keys: Keys, budgets: Keys) -> dict[str, Figure]:
    each = [keys | {"seed": seed} for seed in range(3)]
    done = [study.once(recipe, [k, budgets], partial(_scores, recipe, k, budgets)) for k in each]
    return {name: Figure([scores[name] for scores in done], ".0%") for name in budgets}


def _scores(recipe: str, keys: Keys, budgets: Keys) -> dict[str, float]:
    """The held-out score after the step in which each budget is used up."""
    trainer, evaluator = build(load_config(recipe, keys))
    spent, scores = {"steps": 0, "sampled_tokens": 0.0}, dict[str, float]()
    while len(scores) < len(budgets):
        spent["steps"] = step = int(spent["steps"]) + 1
        torch.manual_seed(derive_seed(keys["seed"], step))
        spent["sampled_tokens"] += trainer.step()["sampled_tokens"]
        for name in budgets:
            if name not in scores and spent[name] >= budgets[name]:
                scores[name] = evaluator.measure().metrics[evaluator.metric]
    return scores
