"""Name what is wrong with an RL run, from its logged figures and its latest stored episodes.

Each check is a rule of thumb. It says what it saw, so that the reader can overrule it.
"""

import math
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.outcomes import (
    failures,
    has_called,
    has_tools,
    is_usable,
    passed,
    seems_right,
)
from agentrl_lab.runs.scores import is_rate

FEWEST_STEPS, FEWEST_EPISODES, LATEST_EPISODES = 4, 8, 256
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
        first = run.last_stored_step("train") - self.quarter + 1
        stored = run.result_episodes() if run.measurement else run.episodes("train", first)
        self.episodes = list(deque(filter(is_usable, stored), LATEST_EPISODES))
        self.is_long = len(self.rows) >= FEWEST_STEPS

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
        own = self.summary.get("metric", "")
        names = [own] * (is_rate(own) or own == "f1") + ["accuracy", "win_rate"]
        return next((self.late(name) for name in names if self.values(name)), math.nan)

    @property
    def is_solved(self) -> bool:
        """In training, and on the held-out cases if they have been measured."""
        metric, after = self.summary.get("metric", ""), self.summary.get("after", 1)
        success = self.success
        if math.isnan(success) and max(self.values("reward"), default=2) <= 1:
            success = self.late("reward")
        return success >= SOLVED and (after >= SOLVED or not (is_rate(metric) or metric == "f1"))


def diagnose(run: Run) -> list[Finding]:
    """What is wrong, with likely causes before their symptoms."""
    if run.config.get("trainer") != "rl":
        return []
    chart = Chart(run)
    # With the task solved, the rest is only what success looks like.
    checks = ALWAYS if chart.is_solved else CHECKS if chart.is_long else FROM_EPISODES
    return [finding for check in checks if (finding := check(chart))]


def why_not(run: Run) -> str:
    """Why a run cannot be fully examined, if it cannot."""
    if run.config.get("trainer") != "rl":
        return f"The checks are for language-model RL, and this is a {run.config['trainer']} run."
    if len(run.metrics) < FEWEST_STEPS:
        return f"Its episodes show no problem. The other checks need at least {FEWEST_STEPS} steps."
    return ""


def unused_tool(chart: Chart) -> Finding | None:
    offered = [episode for episode in chart.episodes if has_tools(episode)]
    if chart.config.get("env") in ("tools", "search") and chart.setting("tools.use") != "none":
        offered = [e for e in chart.episodes if e["task"]["ground_truth"] != "[]"]
    calling, solved = sum(map(has_called, offered)), sum(map(passed, offered))
    if len(offered) < FEWEST_EPISODES or calling > 0.03 * len(offered):
        return None
    if solved >= SOLVED * len(offered):
        return None
    return Finding(
        "unused_tool",
        "The model does not call its tools, so no reward can teach it to use them well.",
        f"It made a call in {calling} of the latest {len(offered)} episodes that offered one.",
        "Ask for the tool by name in system_prompt, and measure again. If it still makes no call, "
        "show it some with warm_start.data, or choose a model that was trained to call tools.",
    )


def missed_answers(chart: Chart) -> Finding | None:
    missed = [
        episode for episode in chart.episodes if episode["reward"] <= 0 and seems_right(episode)
    ]
    if len(missed) < max(3, 0.15 * len(chart.episodes)):
        return None
    seat = [*missed[0]["seats"].values()][-1]
    reply = next(m["content"] for m in seat["messages"][::-1] if m["role"] == "assistant")
    return Finding(
        "missed_answers",
        "Replies that seem right earn nothing: the reward and the model disagree about the format.",
        f"That is {len(missed)} of the latest {len(chart.episodes)} episodes. One ends in "
        f"{reply[-80:]!r}, and its truth is {missed[0]['task']['ground_truth']!r:.40}.",
        f"Make reward ({chart.config.get('reward')}) accept such replies, or have system_prompt "
        "ask for the format that it wants.",
    )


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
    rewards, episodes = chart.values("reward"), chart.episodes
    pays_seats = any(name.startswith("seat_reward/") for row in chart.rows[-1:] for name in row)
    if pays_seats or any(episode["seat_rewards"] for episode in episodes):
        return None  # what one seat wins, another loses
    if not chart.is_long:
        if len(episodes) < 2 * FEWEST_EPISODES or any(episode["reward"] for episode in episodes):
            return None
        evidence = f"It is exactly 0 in all of the latest {len(episodes)} episodes"
    elif not max(abs(chart.late("reward")), abs(chart.mean("reward"))) <= 0.02:
        return None
    elif statistics.pstdev(rewards) > 0.03 or chart.mean("idle_groups") < 0.5:
        return None  # a reward that merely averages 0
    else:
        evidence = f"It is exactly 0 in {rewards.count(0)} of {len(rewards)} steps"
    advice = (
        "Read some episodes. Check that the prompt says what to do, and then that the reward "
        "accepts a right reply. If both do, begin with easier tasks or a warm start."
    )
    if (accuracy := chart.mean("accuracy")) > 0.1:
        evidence += f", though {accuracy:.0%} of the answers were right"
        advice = f"Test reward ({chart.config.get('reward')}) on a right answer by hand."
    elif commonest := next(iter(failures(episodes)), None):
        evidence += f". Most often, an episode {commonest}"
    return Finding("zero_reward", "The reward is stuck at zero.", f"{evidence}.", advice)


def sudden_fall(chart: Chart) -> Finding | None:
    curves = {name: chart.values(name) for name in ("accuracy", "reward")}
    places = [(name, n) for name in curves for n in range(1, len(curves[name]) - 1)]
    for name, n in places:
        values = curves[name]
        before, since = _mean(values[max(0, n - 3) : n]), values[n:]
        # A step has few tasks, so one low value may be luck. It must stay down.
        if before >= 0.3 and values[n - 1] > before / 2 > max(since) and _mean(since) < before / 3:
            step = [row["step"] for row in chart.rows if name in row][n]
            return Finding(
                "sudden_fall",
                "The model got much worse at once, and has not recovered: an update was too large.",
                f"Its {name} was {before:.2f} before step {step}, then {_mean(since):.2f}.",
                f"Start again with a tenth of {chart.now('optim.lr')}, and with optim.warmup=5.",
            )
    return None


def no_variance(chart: Chart) -> Finding | None:
    idle = chart.mean("idle_groups")
    stalled = chart.late("idle_groups") > 0.95 and chart.success < SOLVED
    if not (stalled or (idle > 0.85 and chart.early("idle_groups") > 0.8)) or zero_reward(chart):
        return None
    advice = f"Raise {chart.now('rollout.temperature')} or {chart.now('rollout.samples')}."
    return Finding(
        "no_variance",
        "Within a group the rewards are nearly always equal, so there is little to learn from.",
        f"{idle:.0%} of groups were idle, and {chart.late('idle_groups'):.0%} in the last steps.",
        f"{advice} selection.method=filter keeps only the groups that differ.",
    )


def entropy_collapse(chart: Chart) -> Finding | None:
    # Not `entropy`, which is logged only for what is trained, and a collapsed policy has no signal.
    first, late = _mean(chart.values("surprise")[:2]), chart.late("surprise")
    rewards = chart.early("reward"), chart.late("reward")
    has_fallen = rewards[1] < rewards[0] - 0.25 * abs(rewards[0])
    # A real model starts with little entropy, so a smaller fall counts if the reward falls too.
    if not late < (0.5 if has_fallen else 0.15) * first or chart.success >= SOLVED:
        return None
    also = ", while the reward fell from {:.2f} to {:.2f}".format(*rewards) if has_fallen else ""
    return Finding(
        "entropy_collapse",
        "Entropy has collapsed: the policy stopped exploring before it solved the task.",
        f"It fell from {first:.3f} to {late:.3f} nats a token{also}.",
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
    unused_tool,
    missed_answers,
    zero_reward,
    sudden_fall,
    proxy_rising,
    runaway_kl,
    entropy_collapse,
    no_variance,
]
FROM_EPISODES = [unused_tool, missed_answers, zero_reward]  # these need no curve
ALWAYS = [failing_agent, dropped_episodes]  # these make the figures unreliable


def _mean(values: list[float]) -> float:
    return statistics.fmean(values) if values else math.nan
