"""SVAMP (Patel et al., 2021): public word problems, with a split and a reward that suit them."""

import ast
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from agentrl_lab.data.downloads import PublicSet
from agentrl_lab.data.registry import register_data
from agentrl_lab.data.rows import Conversation
from agentrl_lab.data.tasks import Task
from agentrl_lab.rewards import Attempt, grade_answer, register_reward
from agentrl_lab.tasks.story_problems import solved

SVAMP = PublicSet(
    "svamp",
    "word problems by Patel, Bhattamishra and Goyal (2021). MIT.",
    "arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53",
)
USED = 500  # of the 1,000 problems: those that the course's figures were measured with
TEST_SHARE, DEV_SHARE = 0.4, 0.1
COMMON = 0.03  # a word in more than this share of the problems says little about the story
ALIKE = 0.5  # of the telling words of the shorter problem
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?")


def stories(tasks: Sequence[Task]) -> list[list[Task]]:
    """Group the problems that are variations of one story, as SVAMP's were made to be."""
    from scipy.sparse.csgraph import connected_components

    words = [set(re.findall(r"[a-z]+", task.query.lower())) for task in tasks]
    counts = Counter(word for own in words for word in own)
    telling = [{word for word in own if counts[word] <= COMMON * len(tasks)} for own in words]

    def are_twins(a: int, b: int) -> bool:
        shared = len(telling[a] & telling[b])
        nearly_equal = len(words[a] & words[b]) >= 0.6 * len(words[a] | words[b])
        return nearly_equal or shared >= max(2, ALIKE * min(len(telling[a]), len(telling[b])))

    numbers = range(len(tasks))
    twins = np.array([[are_twins(a, b) for a in numbers] for b in numbers])
    count, labels = connected_components(twins)
    return [[tasks[n] for n in numbers if labels[n] == label] for label in range(count)]


def split(tasks: Sequence[Task], shares: Sequence[float]) -> list[list[Task]]:
    """A part for each share, and then the rest. No story is in two, and each task names its own."""
    groups = [
        [replace(task, info={**task.info, "story": number}) for task in story]
        for number, story in enumerate(stories(tasks))
    ]
    random.Random(0).shuffle(groups)
    parts: list[list[Task]] = [[] for _ in shares]
    for part, share in zip(parts, shares, strict=True):
        while groups and len(part) < share * len(tasks):
            part += groups.pop()
    return [*parts, [task for group in groups for task in group]]


def problems(held_out_part: str, count: int, held_out: bool) -> list[Task]:
    test, dev, train = split(SVAMP.tasks("SVAMP.json")[:USED], [TEST_SHARE, DEV_SHARE])
    return {"test": test, "dev": dev}[held_out_part] if held_out else train


def labelled_chats(count: int, held_out: bool) -> list[Conversation]:
    """Each problem's published equation, as one call to the calculator."""
    return [
        solved(task.query, _as_typed(task.info["Equation"]), task.source)
        for task in problems("dev", count, held_out)
    ]


def _as_typed(equation: str) -> str:
    """`( ( 7.0 + 2.0 ) * 3.0 )` becomes `(7 + 2) * 3`."""
    return ast.unparse(ast.parse(re.sub(r"\.0\b", "", equation)))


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


register_data("svamp", partial(problems, "test"))
register_data("svamp", labelled_chats, kind="sft")
register_data("svamp-dev", partial(problems, "dev"))
