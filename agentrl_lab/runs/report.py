"""A run's report: one HTML file with no scripts and nothing to download."""

import base64
import io
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from agentrl_lab.exercise import describe_code
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.headline import best_start, what_was_trained, whether_it_worked
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.runs.measurement import write_measurement_report
from agentrl_lab.runs.pages import render
from agentrl_lab.runs.paired import compare_watched
from agentrl_lab.runs.scores import describe_interval, show_gain, show_score
from agentrl_lab.utils.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXAMPLES, GAMES = 6, 2
MEANINGS = {
    "return": "Mean total reward of recent training episodes.",
    "reward": "Mean reward of the step's training episodes.",
    "accuracy": "Share of the step's training examples that were right.",
    "win_rate": "Share of the step's training games that were won.",
    "tool_calls": "Calls in an episode.",
    "tool_errors": "Calls in an episode that failed.",
    "turns": "Rounds of replies in an episode.",
    "dropped": "Share of episodes that the environment dropped, which training ignores.",
    "unplayed": "Share of episodes that gave the model no turn, as when a prompt is too long.",
    "judge": "True quality by the judge, which training never sees.",
    "token_accuracy": "Share of the assistant's tokens that the model ranks first.",
    "sft_loss": "Mean negative log-probability of the chosen replies' tokens.",
    "chosen_reward": "Mean score of the chosen replies.",
    "rejected_reward": "Mean score of the rejected replies.",
    "length": "Tokens that the model wrote in an episode.",
    "entropy": "How random the policy still is, in nats.",
    "surprise": "Mean -log p of the sampled tokens: the entropy, even where nothing is trained.",
    "kl": "How far the policy is from the one it is compared with, in nats.",
    "kl_coef": "The weight of the KL penalty.",
    "value_loss": "Half the critic's squared error.",
    "clipped": "Share of probability ratios outside the clip range.",
    "idle_groups": "Share of groups whose rewards were all equal, which teach nothing.",
    "truncated": "Share of episodes with a reply cut short by the token limit.",
    "turn_limit": "Share of episodes ended by the limit on turns.",
    "context_limit": "Share of episodes ended because the context was full.",
    "sampler_gap": "Mean gap between the sampler's and the trainer's log-probabilities.",
    "masked": "Share of tokens to which the off-policy correction gave no weight.",
    "staleness": "Steps by which the sampler's weights were behind the trainer's.",
    "sampled_tokens": "Tokens sampled in the step, whether or not they were trained.",
    "rounds": "Rounds of sampling in the step.",
    "groups": "Groups that were kept for the update.",
    "replaced_workers": "Ray workers that have died and been replaced so far.",
    "loss": "What the optimiser minimises. In RL it says little about progress.",
    "grad_norm": "Length of the gradient before clipping.",
    "env_steps": "Environment steps in each training step.",
    "lr": "The learning rate.",
    "seconds": "Time for each step.",
}
LIMITS = {
    "truncated": "were cut short by max_new_tokens",
    "turn_limit": "were ended by rollout.max_turns",
    "context_limit": "ran out of context (rollout.max_context, or the model's own limit)",
    "dropped": "were dropped by the environment or the reward, and are not counted",
    "unplayed": "gave the model no turn, as when a prompt is too long, and are not counted",
}


def write_report(run: Run) -> Path:
    """Write `report.html` from what the folder holds, and return its path."""
    if run.measurement:
        return write_measurement_report(run)
    rows, summary = run.metrics, run.summary
    logged = dict.fromkeys(name for row in rows for name in row if name != "step")
    first = [summary.get("metric"), *MEANINGS]
    charts, constants = [], {}
    for name in sorted(logged, key=lambda name: first.index(name) if name in first else 2):
        values = {row[name] for row in rows if name in row}
        if len(values) == 1 and name != summary.get("metric"):
            constants[name] = values.pop()
        else:
            charts.append({"name": name, "svg": _chart(rows, name), "note": MEANINGS.get(name, "")})

    before = list(islice(run.episodes("eval", 0, 0), EXAMPLES))
    after = islice(run.episodes("eval", summary["steps"]), EXAMPLES) if summary else []
    examples = list(zip(before, after, strict=False))
    page = render(
        "report.html",
        name=run.path.resolve().name,
        summary=summary,
        trained=what_was_trained(run),
        verdict=whether_it_worked(run) if summary else "",
        steps_done=len(rows),
        start=best_start(summary) if summary else None,
        starts=describe_starts(summary) if summary else "",
        describe_code=describe_code,
        stages=run.stages,
        notes=result_notes(run) if summary else [],
        changes=run.inputs.get("changes", []),
        findings=diagnose(run),
        charts=charts,
        constants=constants,
        examples=examples[:GAMES] if before and before[0]["log"] else examples,
        config=yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True),
    )
    write_text(run.report, page)
    return run.report


def describe_result(summary: dict[str, Any]) -> str:
    """A finished run in one line."""
    before, after = (show_score(summary["metric"], summary[key]) for key in ("before", "after"))
    cases, earlier = summary["n_eval"], summary["n_before"]
    cases = cases if cases == earlier else f"{earlier} before and {cases} after"
    return (
        f"Held-out {summary['metric'].replace('_', ' ')}: {before} before, {after} after "
        f"(n = {cases}, {summary['seconds']:.0f} s). {describe_starts(summary)}"
    ).rstrip()


def describe_starts(summary: dict[str, Any]) -> str:
    """A greedy model can hide what it does a third of the time, which flatters a gain."""
    if not (starts := summary["starts"]):
        return ""
    metric, gain = summary["metric"], summary["after"] - best_start(summary)
    both = " and ".join(f"{show_score(metric, starts[way])} {way}" for way in ("greedy", "sampled"))
    return f"The start was {both}, so the gain is {show_gain(metric, gain)}."


def describe_stage(metric: str, stage: dict[str, Any]) -> str:
    score, cases = stage["score"], stage["n_eval"]
    interval = describe_interval(metric, score, cases)
    return f"{stage['name']}: {metric} {show_score(metric, score)} (n = {cases}{interval})"


def result_notes(run: Run) -> list[str]:
    """What a reader of a finished run's result must know about it."""
    summary, notes = run.summary, []
    if seen := summary.get("n_seen"):
        notes.append(
            f"The starting model had been trained on {seen} of the held-out rows, so these figures "
            "flatter it. Give data.eval new rows."
        )
    if cause := summary["stopped_by"]:
        notes.append(f"The run was stopped early by {cause}, after step {summary['steps']}.")
    if best := summary.get("best"):
        notes.append(
            f"best/ holds step {best['step']}, "
            f"which scored {show_score(summary['metric'], best['score'])}. "
            "It was chosen on the held-out cases, so measure it on others before you quote that."
        )
    for name, what_happened in LIMITS.items():
        if share := summary["eval_after"].get(name):
            notes.append(f"{share:.1%} of the held-out episodes {what_happened}.")
    if watched := run.watched:
        notes += compare_watched(
            watched, run.rollouts("eval", 0), run.result_episodes(with_watched=True)
        )
    if all(row.get("idle_groups") == 1 for row in run.metrics):
        notes.append(
            "In every group all rewards were equal, so there was nothing to learn from. "
            "Read some episodes with `agentrl-lab rollouts`, and check the prompt and the reward."
        )
    return notes


def _chart(rows: list[Row], name: str) -> str:
    points = [(row["step"], row[name]) for row in rows if name in row]
    figure = new_figure(4.4, 2.4)
    figure.subplots_adjust(left=0.16, right=0.97, top=0.92, bottom=0.2)
    axes = figure.subplots()
    axes.plot(*zip(*points, strict=True), color="#1f6fb2", marker="." if len(points) < 30 else "")
    axes.set_xlabel("step")
    axes.locator_params(axis="x", integer=True, nbins=6)
    return as_svg(figure)


def new_figure(width: float, height: float, **options: Any) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and most commands draw nothing

    return Figure(figsize=(width, height), **options)


def as_svg(figure: "Figure") -> str:
    """A figure with one set of axes, styled and encoded for an `img` tag."""
    (axes,) = figure.axes
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(image := io.BytesIO(), format="svg")
    return base64.b64encode(image.getvalue()).decode("ascii")
