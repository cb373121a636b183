"""Word problems for a calculator: one operation, or two where the second needs the first."""

import operator
import random
from dataclasses import dataclass

from agentrl_lab.data.registry import register_data
from agentrl_lab.data.rows import Conversation
from agentrl_lab.data.tasks import Task
from agentrl_lab.messages import Message
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tasks.words import COUNTABLES, NAMES
from agentrl_lab.tools import calculator as exact_calculator
from agentrl_lab.tools.definition import Tool
from agentrl_lab.tools.demonstrations import answer, tool_use

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
OPENINGS = {
    "+": "{name} has {a} {items} and {gains} {b} more.",
    "-": "{name} has {a} {items} and {loses} {b}.",
    "*": "{name} has {a} boxes of {b} {items}.",
    "/": "{name} splits {a} {items} into {b} piles and keeps one.",
}
SEQUELS = {"+": "Then {name} {gains} {b} more.", "-": "Then {name} {loses} {b}."}


@dataclass(frozen=True)
class WordProblem:
    """A question, and each expression that solves it with its value. The last is the answer."""

    question: str
    steps: tuple[tuple[str, int], ...]

    @property
    def calls(self) -> list[Message]:
        """The steps as calculator calls and their results."""
        uses = (tool_use("calculator", {"expression": e}, str(value)) for e, value in self.steps)
        return [message for use in uses for message in use]


def draw_problem(rng: random.Random, *, held_out: bool) -> WordProblem:
    fields = {
        "name": rng.choice(NAMES),
        "items": rng.choice(COUNTABLES),
        "gains": rng.choice(["buys", "finds", "gets"]),
        "loses": rng.choice(["sells", "loses", "gives away"]),
    }
    story: list[str] = []
    steps = []
    for a, sign, b in _draw_operations(rng, held_out):
        story.append((SEQUELS if story else OPENINGS)[sign].format(a=a, b=b, **fields))
        steps.append((f"{a}{sign}{b}", OPERATIONS[sign](a, b)))
    return WordProblem(f"{' '.join(story)} How many {fields['items']} now?", tuple(steps))


def word_problem_tasks(count: int, *, held_out: bool) -> list[Task]:
    problems = _distinct(count, held_out).items()
    return [Task(problem.question, str(problem.steps[-1][1]), row) for row, problem in problems]


def word_problem_chats(count: int, *, held_out: bool) -> list[Conversation]:
    """The same problems, solved with the calculator."""
    chats = []
    for row, problem in _distinct(count, held_out).items():
        question: Message = {"role": "user", "content": problem.question}
        chats.append(Conversation([question, *problem.calls, answer(problem.steps[-1][1])], row))
    return chats


def faulty_calculator(error_rate: float, seed: int) -> Tool:
    """A calculator that adds 1 to 9 to this share of its whole results, and gives no sign of it."""
    rng = random.Random(seed)

    async def calculator(expression: str) -> str:  # not in threads, so that a seed repeats
        """Do arithmetic."""
        result = exact_calculator(expression)
        is_wrong = result.isdecimal() and rng.random() < error_rate
        return str(int(result) + rng.randint(1, 9)) if is_wrong else result

    return Tool(calculator)


def _distinct(count: int, held_out: bool) -> dict[str, WordProblem]:
    """The first `count` distinct problems of one side, by row. They are the same in every run."""
    rng = random.Random(0)
    problems: dict[WordProblem, None] = {}
    while len(problems) < count:
        problems[draw_problem(rng, held_out=held_out)] = None
    return {f"word-problems, row {row}": problem for row, problem in enumerate(problems, start=1)}


def _draw_operations(rng: random.Random, held_out: bool) -> list[tuple[int, str, int]]:
    """The first operation decides the side, whatever story is told around it."""
    while True:
        sign = rng.choice("+-*/")
        limit = 999 if sign in "+-" else 40
        a, b = rng.randint(2, limit), rng.randint(2, limit)
        operations = [(a * b if sign == "/" else a, sign, b)]
        result = OPERATIONS[sign](operations[0][0], b)
        if result < 3 or is_held_out("{}{}{}".format(*operations[0])) != held_out:
            continue
        if rng.random() < 0.45:
            sign = rng.choice("+-")
            operations.append((result, sign, rng.randint(2, 999 if sign == "+" else result - 1)))
        return operations


register_data("word-problems", word_problem_tasks)
register_data("word-problems", word_problem_chats, kind="sft")
