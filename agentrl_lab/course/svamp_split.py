"""Split SVAMP so that no test problem has a near twin among the training problems."""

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
from agentrl_lab.runs.writer import refuse_if_used
from agentrl_lab.utils.files import write_text

TEST_SHARE = 0.4
COMMON = 0.03  # a word in more than this share of the problems says little about the story
ALIKE = 0.5  # of the telling words of the shorter problem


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
    tasks = read_rows(str(source), "prompts")
    groups = [
        [{"question": task.query, "answer": task.ground_truth, "story": number} for task in story]
        for number, story in enumerate(stories(tasks))
    ]
    random.Random(0).shuffle(groups)
    test: list[dict[str, object]] = []
    while len(test) < TEST_SHARE * len(tasks):
        test += groups.pop()
    refuse_if_used(folder, advice="Choose another folder.")
    files = folder / "train.jsonl", folder / "test.jsonl"
    for file, rows in zip(files, [itertools.chain(*groups), test], strict=True):
        write_text(file, "".join(json.dumps(row) + "\n" for row in rows))
    return files
