"""Name what is wrong with an RL run, from its logged figures alone.

Each check is a rule of thumb. It says what it saw, so that the reader can overrule it.
"""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from agentrl_lab.runs.folder import Run

FEWEST_STEPS = 4
SOLVED = 0.85  # above this, a sure policy and idle groups are what success looks like


@dataclass(frozen=True)
class Finding:
    """`name` is for programs, and does not change."""

    name: str
    problem: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.problem}\n  Evidence: {self.evidence}\n  Try: {self.advice}"


class Chart:
    """A run's figures. One that was never logged reads as NaN, which fails every comparison."""

    def __init__(self, run: Run) -> None:
        self.rows, self.summary, self.config = run.metrics, run.summary, run.config
        self.quarter = max(2, len(self.rows) // 4)

    def values(self, name: str) -> list[float]:
        return [row[name] for row in self.rows if abs(row.get(name, math.nan)) < 1e100]

    def mean(self, name: str) -> float:
        return _mean(self.values(name))

    def early(self, name: str) -> float:
        return _mean(self.values(name)[: self.quarter])

    def late(self, name: str) -> float:
        return _mean(self.values(name)[-self.quarter :])

    def setting(self, key: str) -> object:
        section, name = key.split(".")
        return self.config.get(section, {}).get(name)

    def now(self, key: str) -> str:
        return f"{key} (now {self.setting(key)})"

    @property
    def success(self) -> float:
        """The share of recent training episodes that were right or won, if that is logged."""
        return self.late("accuracy" if self.values("accuracy") else "win_rate")


def diagnose(run: Run) -> list[Finding]:
    """What is wrong, with likely causes before their symptoms."""
    if why_not(run):
        return []
    chart = Chart(run)
    return [finding for check in CHECKS if (finding := check(chart))]


def why_not(run: Run) -> str:
    """Why a run cannot be examined, if it cannot."""
    if run.config.get("trainer") != "rl":
        return f"The checks are for language-model RL, and this is a {run.config['trainer']} run."
    if len(run.metrics) < FEWEST_STEPS:
        return f"The checks need at least {FEWEST_STEPS} steps."
    return ""


def failing_agent(chart: Chart) -> Finding | None:
    if not (errors := chart.late("agent_errors")) > 0.25:
        return None
    return Finding(
        "failing_agent",
        "The agent keeps raising, and each such episode counts as a failure.",
        f"It raised in {errors:.0%} of episodes in the last steps.",
        "Read the errors with `agentrl-lab rollouts`. If no reply caused them, repair the agent.",
    )


def dropped_episodes(chart: Chart) -> Finding | None:
    if not (dropped := sum(chart.values("dropped")) / len(chart.rows)) > 0.1:
        return None
    return Finding(
        "dropped_episodes",
        "Many episodes are dropped, so the figures and the training come from the others alone.",
        f"{dropped:.0%} of episodes were dropped.",
        "Read why with `agentrl-lab rollouts`, and repair the environment or the reward.",
    )


def failing_tools(chart: Chart) -> Finding | None:
    calls, errors = chart.mean("tool_calls"), chart.mean("tool_errors")
    # A policy that is learning the format fails at first. One that gives up on calls has not won.
    recovers = chart.late("tool_errors") < 0.3 * chart.late("tool_calls")
    if not errors > 0.5 * calls > 0 or recovers:
        return None
    kinds = {name for row in chart.rows for name in row if name.startswith("tool_errors/")}
    worst = max(sorted(kinds), key=chart.mean, default="").removeprefix("tool_errors/")
    advice = {
        "timeout": f"Raise {chart.now('tools.timeout')}, or lower tools.concurrency.",
        "oversized": f"Raise {chart.now('tools.max_chars')}, or make the tool say less.",
        "malformed": "Teach the format with warm_start.steps, or raise rollout.max_new_tokens.",
        "unknown": "Check the names that the model calls against those of the tools on offer.",
    }
    return Finding(
        "failing_tools",
        "Tool calls keep failing.",
        f"{errors / calls:.0%} of calls failed" + (f", most often as '{worst}'." if worst else "."),
        advice.get(worst, "Read the errors with `agentrl-lab rollouts`, and repair the tool."),
    )


def truncated(chart: Chart) -> Finding | None:
    early, late = chart.early("truncated"), chart.late("truncated")
    if not (early > 0.15 or late > 0.15):
        return None
    return Finding(
        "truncated",
        "Replies are cut short, so the reward punishes length whatever they were going to say.",
        f"{early:.0%} of episodes met the limit in the first steps, and {late:.0%} in the last.",
        f"Raise {chart.now('rollout.max_new_tokens')}. For wordy replies, set overlong.buffer.",
    )


def sampler_gap(chart: Chart) -> Finding | None:
    gap = chart.mean("sampler_gap")
    corrected = chart.setting("algo.correction") not in (None, "none")
    # Rounding to bfloat16 gives about 0.01. A correction is built for more, but not for anything.
    if not gap > (0.5 if corrected else 0.05):
        return None
    advice = "Nothing in the config explains it. Check the action mask, and that each episode "
    advice += "gets its own completion. With rollout.top_p below 1, vLLM reports another figure."
    if chart.setting("rollout.staleness"):
        advice = f"Lower {chart.now('rollout.staleness')} or {chart.now('optim.lr')}"
        advice += "." if corrected else ", or set algo.correction=icepop."
    elif chart.setting("rollout.precision"):
        advice = "Set rollout.precision=null, or algo.correction=tis."
    return Finding(
        "sampler_gap",
        "The sampler and the trainer disagree about the tokens that are trained.",
        f"Their log-probabilities differ by {gap:.2f} nats a token on average.",
        advice,
    )


def zero_reward(chart: Chart) -> Finding | None:
    rewards = chart.values("reward")
    if not rewards or max(abs(chart.late("reward")), abs(chart.mean("reward"))) > 0.02:
        return None
    if any(name.startswith("seat_reward/") for name in chart.rows[-1]):
        return None  # what one seat wins, another loses
    if statistics.pstdev(rewards) > 0.03 or chart.mean("idle_groups") < 0.5:
        return None  # a reward that merely averages 0
    evidence = f"It is exactly 0 in {rewards.count(0)} of {len(rewards)} steps"
    advice = "Read some episodes. If the model is never right, add a warm start or easier tasks."
    if (accuracy := chart.mean("accuracy")) > 0.1:
        evidence += f", though {accuracy:.0%} of the answers were right"
        advice = f"Test reward ({chart.config.get('reward')}) on a right answer by hand."
    return Finding("zero_reward", "The reward is stuck at zero.", f"{evidence}.", advice)


def no_variance(chart: Chart) -> Finding | None:
    idle = chart.mean("idle_groups")
    stalled = chart.late("idle_groups") > 0.95 and chart.success < SOLVED
    if not (stalled or (idle > 0.85 and chart.early("idle_groups") > 0.8)) or zero_reward(chart):
        return None
    advice = f"Raise {chart.now('rollout.temperature')} or {chart.now('rollout.samples')}."
    if chart.success >= SOLVED:
        advice = "The tasks are already solved. Give data.train harder ones."
    return Finding(
        "no_variance",
        "Within a group the rewards are nearly always equal, so there is little to learn from.",
        f"{idle:.0%} of groups were idle, and {chart.late('idle_groups'):.0%} in the last steps.",
        f"{advice} selection.method=filter keeps only the groups that differ.",
    )


def entropy_collapse(chart: Chart) -> Finding | None:
    # Not `entropy`, which is logged only for what is trained, and a collapsed policy has no signal.
    first, late = _mean(chart.values("surprise")[:2]), chart.late("surprise")
    if not late < 0.15 * first or chart.success >= SOLVED:
        return None
    return Finding(
        "entropy_collapse",
        "Entropy has collapsed: the policy stopped exploring before it solved the task.",
        f"It fell from {first:.3f} to {late:.3f} nats a token.",
        f"Lower {chart.now('optim.lr')}, or raise {chart.now('algo.entropy_coef')}.",
    )


def runaway_kl(chart: Chart) -> Finding | None:
    late, tokens = chart.late("kl"), chart.late("length")
    if not late > 0.75 * tokens > 0:
        return None
    return Finding(
        "runaway_kl",
        "The KL has run away: the policy writes what the starting model would not.",
        f"It is {late:.1f} nats an episode in the last steps, or {late / tokens:.2f} a token.",
        f"Raise {chart.now('algo.kl_coef')}, set algo.kl_target, or lower {chart.now('optim.lr')}.",
    )


def proxy_rising(chart: Chart) -> Finding | None:
    summary, early, late = chart.summary, chart.early("reward"), chart.late("reward")
    metric, held_out = summary.get("metric", "accuracy"), [math.nan, math.nan]
    if summary:
        held_out = [summary["before"], summary["after"]]
    elif len(measured := chart.values(f"eval/{metric}")) > 1:
        held_out = measured
    before, after = held_out[0], held_out[-1]
    # A rate on n cases has a standard error of at most 0.5 / √n.
    noise = 1 / math.sqrt(summary.get("n_eval") or 100) * max(1, abs(before))
    if not (late > early and after < before - noise):
        return None
    return Finding(
        "proxy_rising",
        "The reward rises while the held-out score falls: it measures something else.",
        f"Reward went from {early:.2f} to {late:.2f}, {metric} from {before:.2f} to {after:.2f}.",
        f"Read the top-scoring episodes, and repair reward ({chart.config.get('reward')}). "
        f"Against a reward model, raise {chart.now('algo.kl_coef')}.",
    )


CHECKS: list[Callable[[Chart], Finding | None]] = [
    failing_agent,
    dropped_episodes,
    failing_tools,
    truncated,
    sampler_gap,
    zero_reward,
    proxy_rising,
    runaway_kl,
    entropy_collapse,
    no_variance,
]


def _mean(values: list[float]) -> float:
    return statistics.fmean(values) if values else math.nan
