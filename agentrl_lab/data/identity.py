"""When two rows are the same task, and which rows a model has been trained on."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from agentrl_lab.data.rows import Conversation
from agentrl_lab.data.tasks import Task

# Columns that only number a row. Two rows that differ in nothing else are one task.
NUMBERING = re.compile(r"(?i)(row_?|task_?|_)?(id|idx|index|uid|uuid)|column \d+|unnamed: \d+")
# Columns that only say where a row was filed.
FILING = re.compile(r"(?i)(data_?)?(split|subset|set|fold|partition)(_?name)?|is_(train|test|eval)")


def prompt_key(row: Any, *, system: bool = True) -> str:
    """A digest of what the model reads. White space does not count."""
    task = _task(row)
    messages = [(m["role"], m["content"]) for m in task.history if system or m["role"] != "system"]
    return digest([[role, text.split()] for role, text in [*messages, ("user", task.query)]])


def task_key(row: Any) -> str:
    """A digest of the prompt and of all that an environment may hide behind it."""
    task = _task(row)
    info = {str(key): v for key, v in task.info.items() if not NUMBERING.fullmatch(str(key))}
    return digest([prompt_key(task), task.ground_truth, sorted(info.items())])


def unfiled_key(row: Any) -> str:
    """As `task_key`, but the same for a task in a training file and in a held-out one."""

    def unfiled(columns: dict[Any, Any]) -> dict[str, Any]:
        return {
            str(key): unfiled(value) if key == "extra_info" and isinstance(value, dict) else value
            for key, value in columns.items()
            if not (FILING.fullmatch(str(key)) or NUMBERING.fullmatch(str(key)))
        }

    return task_key(replace(_task(row), info=unfiled(dict(_task(row).info))))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_as_plain).encode()).hexdigest()[:16]


@dataclass
class Seen:
    """The keys of rows that a model was trained on. `tasks` is empty with no hidden state."""

    prompts: set[str] = field(default_factory=set)
    tasks: set[str] = field(default_factory=set)

    def add(self, rows: Iterable[Any], hidden_state: bool) -> None:
        for row in rows:
            self.prompts.add(prompt_key(row))
            if _task(row).history:
                self.prompts.add(prompt_key(row, system=False))
            if isinstance(row, Conversation):  # an episode's task is its first question
                first = [m["role"] for m in row.messages].index("user")
                self.prompts.add(prompt_key(Task(row.messages[first]["content"], "")))
            if hidden_state:
                self.tasks.add(unfiled_key(row))

    def holds(self, row: Any, hidden_state: bool) -> bool:
        if hidden_state and self.tasks:
            # Release 1.0 stored `task_key`, and its records must still be read.
            return not self.tasks.isdisjoint([unfiled_key(row), task_key(row)])
        return prompt_key(row) in self.prompts

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.prompts | other.prompts, self.tasks | other.tasks)


def _task(row: Any) -> Task:
    return row if isinstance(row, Task) else row.task


def _as_plain(value: Any) -> Any:
    """The same in every process, which the order of a set and an object's address are not."""
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", str(value))
