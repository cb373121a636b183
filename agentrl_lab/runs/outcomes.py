"""What stored episodes say about their tasks: which were solved, and how the others ended."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from agentrl_lab.data import Task, as_json
from agentrl_lab.data.accepted import accepted_answers
from agentrl_lab.data.identity import unfiled_key
from agentrl_lab.messages import after_thinking
from agentrl_lab.rollout.success import is_solved
from agentrl_lab.runs.jsonl import Row
from agentrl_lab.tools.search import words

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?", re.ASCII)
ENDS = {
    "turn_limit": "met the limit on turns",
    "context_limit": "ran out of context",
    "dropped": "was dropped, and is not counted",
}


@dataclass(frozen=True)
class TaskOutcome:
    """One task's usable episodes."""

    task: Task
    episodes: list[Row]

    @property
    def pass_rate(self) -> float:
        return fmean(map(passed, self.episodes))

    @property
    def kind(self) -> str:
        return {0.0: "never solved", 1.0: "always solved"}.get(self.pass_rate, "learnable")

    @property
    def rewards_differ(self) -> bool:
        return len({episode["reward"] for episode in self.episodes}) > 1

    def mean(self, name: str) -> float:
        return fmean(figures(episode).get(name, 0.0) for episode in self.episodes)

    def as_row(self) -> Row:
        """A line of `tasks.jsonl`."""
        row = as_json(self.task, info=True) | {"source": self.task.source}
        row |= {"data_source": self.task.data_source} if self.task.data_source else {}
        row |= {"key": unfiled_key(self.task), "episodes": len(self.episodes)}
        return row | {"pass_rate": self.pass_rate, "reward": self.mean("reward")}


def task_outcomes(episodes: Iterable[Row]) -> list[TaskOutcome]:
    groups = defaultdict(list)
    for episode in filter(is_usable, episodes):
        groups[str(episode["task"])].append(episode)
    return [TaskOutcome(_task(group[0]["task"]), group) for group in groups.values()]


def is_usable(episode: Row) -> bool:
    return bool(episode["rewards"]) and episode["end"] != "dropped"


def passed(episode: Row) -> bool:
    return is_solved(episode["scores"], episode["reward"])


def figures(episode: Row) -> dict[str, float]:
    return episode["scores"] | {"reward": episode["reward"]}


def ending(episode: Row) -> str:
    """How an episode failed, in words that follow "it". The first cause that applies wins."""
    scores = episode["scores"]
    causes = {
        ENDS["dropped"]: episode["end"] == "dropped",
        "gave the model no turn, and is not counted": not episode["rewards"],
        "made the agent raise": scores.get("agent_errors"),
        "was cut short by the token limit": episode["truncated"],
        ENDS.get(episode["end"], ""): episode["end"] != "done",
        "seems right, but was not counted as right": seems_right(episode),
        "called no tool": has_tools(episode) and not has_called(episode),
        "had a call that failed": scores.get("tool_errors"),
        "made a call where no tool fits": episode["task"]["ground_truth"] == "[]"
        and has_called(episode),
        "made a wrong or malformed call": scores.get("right_tool_rate", 1) < 1,
        "called the right tool with wrong arguments": "right_tool_rate" in scores,
    }
    return next((cause for cause, applies in causes.items() if applies), "finished, and was wrong")


def failures(episodes: Iterable[Row]) -> dict[str, list[Row]]:
    """By how they ended, the commonest first."""
    groups = defaultdict(list)
    for episode in episodes:
        if not (is_usable(episode) and passed(episode)):
            groups[ending(episode)].append(episode)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def tools_of(episode: Row) -> list[Row]:
    return next((seat["tools"] for seat in episode["seats"].values() if seat["tools"]), [])


def has_tools(episode: Row) -> bool:
    """Tools that it should use. The system prompt may list them, in place of the template."""
    is_named = any("<tool_call>" in text for text in _said(episode, "system"))
    return bool(tools_of(episode) or is_named) and episode["task"]["ground_truth"] != "[]"


def has_called(episode: Row) -> bool:
    has_written = any("<tool_call>" in text for text in _said(episode, "assistant"))
    return has_written or bool(episode["scores"].get("tool_calls"))


def seems_right(episode: Row) -> bool:
    """By a reader that ignores format: the last number is the truth, or the last line holds it."""
    task, replies = episode["task"], _said(episode, "assistant")
    if episode["truncated"] or episode["end"] != "done" or not replies:
        return False
    reply = after_thinking(replies[-1]).strip()

    def is_stated(truth: str) -> bool:
        if NUMBER.fullmatch(truth):
            last = NUMBER.findall(reply)[-1:]
            return [float(n.replace(",", "")) for n in last] == [float(truth.replace(",", ""))]
        lines = truth, reply.rpartition("\n")[2], task["query"]
        wanted, said, asked = (f" {' '.join(words(text))} " for text in lines)
        # A reply may only be repeating the question, or the options in it.
        return bool(wanted.strip()) and (wanted == said or (wanted in said and wanted not in asked))

    truths = accepted_answers(str(task["ground_truth"]))
    return "<tool_call>" not in reply and any(map(is_stated, truths))


def _said(episode: Row, role: str) -> list[str]:
    seats = episode["seats"].values()
    return [m["content"] for seat in seats for m in seat["messages"] if m["role"] == role]


def _task(stored: Row) -> Task:
    fields = {key: stored[key] for key in Task.__dataclass_fields__ if key in stored}
    fields["history"] = tuple(stored.get("history", ()))
    return Task(**fields)
