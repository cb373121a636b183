"""The course's first verifiable task: add four to six digits."""

import random

from agentrl_lab.data.registry import register_data
from agentrl_lab.data.tasks import Task
from agentrl_lab.tasks.split import is_held_out


def draw_terms(rng: random.Random, *, held_out: bool) -> list[int]:
    """Draw the terms of one sum from the training or the held-out side."""
    while True:
        terms = [rng.randint(1, 9) for _ in range(rng.randint(4, 6))]
        # Sorted, so that training never sees a held-out sum in another order either.
        if is_held_out(str(sorted(terms))) == held_out:
            return terms


def question(terms: list[int]) -> str:
    """The sum as the model reads it."""
    return f"What is {'+'.join(map(str, terms))}?"


def sum_tasks(count: int, *, held_out: bool) -> list[Task]:
    """The first `count` distinct sums of one side. They are the same in every run."""
    rng = random.Random(0)
    answers: dict[str, int] = {}
    while len(answers) < count:
        terms = draw_terms(rng, held_out=held_out)
        answers[question(terms)] = sum(terms)
    return [
        Task(query, str(total), f"sums, row {row}")
        for row, (query, total) in enumerate(answers.items(), start=1)
    ]


register_data("sums", sum_tasks)
