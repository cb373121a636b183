"""The top of a report: what was trained, and whether it worked."""

from typing import Any

import scipy

from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.outcomes import figures, task_outcomes
from agentrl_lab.runs.scores import is_share_of_cases, lower_is_better
from agentrl_lab.runs.statistics import CONFIDENCE, paired_gain
from agentrl_lab.utils.objects import readable

METHODS = {"rl": "RL", "sft": "SFT", "warm-start": "SFT", "dpo": "DPO", "ppo": "PPO"}
METHODS |= {"reinforce": "REINFORCE", "group_norm": "GRPO", "gae": "PPO"}


def what_was_trained(run: Run) -> str:
    config, watched = run.config, run.watched
    trainer = config["trainer"]
    method = f"with {METHODS[trainer]}" if trainer in METHODS else "as a reward model"
    if "model" not in config:
        return f"A small network was trained {method} on {config.get('env')}."
    if trainer == "rl":
        estimator = config["algo"]["estimator"]
        method += f" ({METHODS.get(estimator, estimator)}) in the environment {config['env']},"
    sources = [name for name in config.get("sources", {}) if name not in watched]
    data = ", ".join(sources) or config["data"]["train"]
    return readable(f"The model {config['model']} was trained {method} on the data {data}.")


def best_start(summary: dict[str, Any]) -> float:
    """What a gain is counted from. A run of an earlier release measured only one start."""
    return float(summary["starts"].get("best", summary["before"]))


def whether_it_worked(run: Run) -> str:
    summary = run.summary
    metric, before, after = summary["metric"], best_start(summary), summary["after"]
    improved = (after < before) == lower_is_better(metric, run.config.get("eval", {}).get("goal"))
    if before == after:
        return "No change."
    if (is_clear := _is_beyond_luck(run)) is None:
        return f"The figure {'fell' if after < before else 'rose'}, which may be luck."
    if not is_clear:
        return "No clear change: this few cases could differ as much by luck."
    return "It worked." if improved else "It got worse."


def _is_beyond_luck(run: Run) -> bool | None:
    """By Welch's test, Fisher's for a rate, or a paired one. None if the run holds too little."""
    summary = run.summary
    metric, means = summary["metric"], (best_start(summary), summary["after"])
    counts = summary["n_before"], summary["n_eval"]
    spreads = [summary[side].get(f"{metric}_std") for side in ("eval_before", "eval_after")]
    if None not in spreads:
        first, second = zip(means, spreads, counts, strict=True)
        return (
            scipy.stats.ttest_ind_from_stats(*first, *second, equal_var=False).pvalue
            <= 1 - CONFIDENCE
        )
    if all(is_share_of_cases(metric, mean) for mean in means):
        table = [[round(r * n), n - round(r * n)] for r, n in zip(means, counts, strict=True)]
        return scipy.stats.fisher_exact(table).pvalue <= 1 - CONFIDENCE
    before = _by_task(run, metric, "eval" if means[0] == summary["before"] else "start", 0)
    after = _by_task(run, metric, "eval", summary["steps"])
    if not (tasks := sorted(before.keys() & after.keys())):
        return None
    gain, margin = paired_gain([before[t] for t in tasks], [after[t] for t in tasks])
    return abs(gain) > margin


def _by_task(run: Run, metric: str, split: str, step: int) -> dict[str, float]:
    """Each held-out task's mean, since the episodes of one task are not independent."""
    values, watched = {}, run.watched
    for each in task_outcomes(run.episodes(split, step, step)):
        logged, source = figures(each.episodes[0]), each.task.data_source
        name = metric if metric in logged else metric.removeprefix(f"{source}/")
        if name in logged and (source not in watched or name != metric):
            values[str(each.episodes[0]["task"])] = each.mean(name)
    return values
