"""SVAMP (Patel et al., 2021): public word problems, with a reward and a split that suit them.

The data is not bundled. It is `SVAMP.json` at https://github.com/arkilpatel/SVAMP.
"""

import itertools
import json
import random
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

from agentrl_lab.data import read_rows
from agentrl_lab.data.tasks import Task
from agentrl_lab.rewards import Attempt, grade_answer, register_reward
from agentrl_lab.runs.writer import refuse_if_used
from agentrl_lab.utils.files import write_text
from agentrl_lab.utils.progress import silent

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")
TEST_SHARE = 0.4
COMMON = 0.03  # a word in more than this share of the problems says little about the story
ALIKE = 0.5  # of the telling words of the shorter problem


@register_reward
def calculated_answer(attempt: Attempt) -> dict[str, float]:
    """0.75 if the final reply's last number is the truth, and 1 if the strict grader agrees too.

    An episode with no tool result earns nothing. Otherwise the model soon stops calling its tool.

    `lenient_accuracy` accepts either reading, or a last tool result that is the truth, with or
    without a tool. So a model cannot raise that score by changing how it words its answer.
    """
    truth = attempt.task.ground_truth
    results = [message["content"] for message in attempt.messages if message["role"] == "tool"]
    strict, loose = grade_answer(attempt.response, truth), _ends_on(attempt.response, truth)
    computed = bool(results) and grade_answer(results[-1], truth)
    reward = 1.0 if strict else 0.75 * loose
    return {
        "reward": reward if results and attempt.finished else 0.0,
        "lenient_accuracy": float(strict or (loose and attempt.finished) or computed),
    }


def _ends_on(text: str, truth: str) -> bool:
    numbers = NUMBER.findall(text)
    return bool(numbers) and grade_answer(numbers[-1], truth)


def stories(tasks: Sequence[Task]) -> list[list[Task]]:
    """Group the problems that are variations of one story, as SVAMP's were made to be."""
    words = [set(re.findall(r"[a-z]+", task.query.lower())) for task in tasks]
    most = COMMON * len(tasks)
    telling = [{w for w in own if sum(w in other for other in words) <= most} for own in words]

    def are_twins(a: int, b: int) -> bool:
        shared = len(telling[a] & telling[b])
        nearly_equal = len(words[a] & words[b]) >= 0.6 * len(words[a] | words[b])
        return nearly_equal or shared >= max(2, ALIKE * min(len(telling[a]), len(telling[b])))

    numbers = range(len(tasks))
    twins = np.array([[are_twins(a, b) for a in numbers] for b in numbers])
    count, labels = connected_components(twins)
    return [[tasks[n] for n in numbers if labels[n] == label] for label in range(count)]


def split_by_story(source: str | Path, folder: Path) -> tuple[Path, Path]:
    """Write `train.jsonl` and `test.jsonl` into a new folder. No story is in both."""
    tasks = read_rows(str(source), "prompts", notify=silent)
    groups = [
        [{"question": task.query, "answer": task.ground_truth, "story": number} for task in story]
        for number, story in enumerate(stories(tasks))
    ]
    random.Random(0).shuffle(groups)
    test: list[dict[str, object]] = []
    while len(test) < TEST_SHARE * len(tasks):
        test += groups.pop()
    refuse_if_used(folder, advice="Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    files = folder / "train.jsonl", folder / "test.jsonl"
    for file, rows in zip(files, [itertools.chain(*groups), test], strict=True):
        write_text(file, "".join(json.dumps(row) + "\n" for row in rows))
    return files
