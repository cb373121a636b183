"""Synthetic word problems in which the question decides which numbers matter.

Each story has three numbers, and is asked about in several ways. A model that has seen only a
few hundred real problems tends to combine the first two numbers, whatever is asked.
"""

import random

from agentrl_lab.data.registry import register_data
from agentrl_lab.data.rows import Conversation
from agentrl_lab.messages import Message
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tasks.words import NAMES
from agentrl_lab.tools.demonstrations import tool_use
from agentrl_lab.tools.maths import calculator

THINGS = "stamps plums pencils tickets shells buns stickers nuts postcards beads candles".split()
GAINS = [("bought", "buy"), ("found", "find"), ("made", "make"), ("received", "receive")]
LOSSES = [("sold", "sell"), ("lost", "lose"), ("gave away", "give away"), ("used", "use")]
TIMES = [
    ("on Friday", "on Saturday", "on Sunday"),
    ("in April", "in May", "in June"),
    ("before lunch", "after lunch", "at night"),
    ("at the market", "at the fair", "at the station"),
]
HOLDERS = [("box", "boxes"), ("bag", "bags"), ("shelf", "shelves"), ("tray", "trays")]

# A story, and its questions with their expressions. The numbers are a, b and c, and d is a
# multiple of b. N and M are people, and X and Y are things.
STORIES = {
    "{N} had {a} {X}. {N} {lost} {b} of them and then {got} {c} more.": [
        ("How many {X} does {N} have now?", "{a} - {b} + {c}"),
        ("How many more {X} did {N} {get} than {lose}?", "{c} - {b}"),
        ("How many more {X} did {N} {lose} than {get}?", "{b} - {c}"),
    ],
    "{N} had {a} {X}. {N} {lost} {b} {X} {t1} and {c} {X} {t2}.": [
        ("How many {X} are left?", "{a} - {b} - {c}"),
        ("How many {X} did {N} {lose} in all?", "{b} + {c}"),
        ("How many more {X} did {N} {lose} {t1} than {t2}?", "{b} - {c}"),
    ],
    "{N} had {a} {X} and {b} {Y}. {N} {lost} {c} {X}.": [
        ("How many {X} does {N} still have?", "{a} - {c}"),
        ("How many {X} and {Y} does {N} have left?", "{a} + {b} - {c}"),
        ("How many more {X} than {Y} does {N} have now?", "{a} - {c} - {b}"),
        ("How many more {Y} than {X} did {N} have at first?", "{b} - {a}"),
    ],
    "{N} had {a} {Y} and {b} {X}. Later {N} {got} {c} more {X}.": [
        ("How many {X} does {N} have now?", "{b} + {c}"),
        ("How many {X} and {Y} are there altogether?", "{a} + {b} + {c}"),
        ("How many more {X} than {Y} does {N} have?", "{b} + {c} - {a}"),
        ("How many more {Y} than {X} does {N} have?", "{a} - ({b} + {c})"),
    ],
    "{N} had some {X}. After {N} {lost} {a} and {got} {b}, there were {c} {X} left.": [
        ("How many {X} did {N} have at the start?", "{c} + {a} - {b}"),
    ],
    "{N} {lost} {a} {X} and {b} {Y}, and now has {c} {X}.": [
        ("How many {X} did {N} have at first?", "{c} + {a}"),
    ],
    "{N} had {a} {X} and {b} {Y}. {N} {got} some more {X}, and now has {c} {X}.": [
        ("How many {X} did {N} {get}?", "{c} - {a}"),
    ],
    "{N} had {a} {X}. {N} {got} {b} more and {lost} some. Now there are {c} {X}.": [
        ("How many {X} did {N} {lose}?", "{a} + {b} - {c}"),
    ],
    "{N} had {a} {X}. {N} {lost} {b} of them and {got} some more. Now {N} has {c}.": [
        ("How many {X} did {N} {get}?", "{c} - ({a} - {b})"),
    ],
    "{N} {got} {a} {X} {t1}, {b} {X} {t2} and {c} {X} {t3}.": [
        ("How many {X} did {N} {get} in all?", "{a} + {b} + {c}"),
        ("How many {X} did {N} {get} {t1} and {t3}?", "{a} + {c}"),
        ("How many more {X} did {N} {get} {t3} than {t2}?", "{c} - {b}"),
        ("How many fewer {X} did {N} {get} {t1} than {t3}?", "{c} - {a}"),
        ("How many more {X} did {N} {get} {t1} and {t2} than {t3}?", "{a} + {b} - {c}"),
    ],
    "{N} {got} {a} {X} {t1}, {b} {t2} and some more {t3}. That made {c} in total.": [
        ("How many {X} did {N} {get} {t3}?", "{c} - {a} - {b}"),
    ],
    "{N} needs {a} {X} and {b} {Y}, and already has {c} {X}.": [
        ("How many more {X} does {N} need?", "{a} - {c}"),
        ("How many more {X} than {Y} does {N} need to get now?", "{a} - {c} - {b}"),
    ],
    "{N} has {a} more {X} than {M}. {N} has {b} {X} and {c} {Y}.": [
        ("How many {X} does {M} have?", "{b} - {a}"),
        ("How many {X} do they have together?", "{b} + {b} - {a}"),
    ],
    "{N} has {a} {X}. {M} has {b} fewer {X} than {N}, and {L} has {c} more than {M}.": [
        ("How many {X} does {M} have?", "{a} - {b}"),
        ("How many {X} does {L} have?", "{a} - {b} + {c}"),
    ],
    "{N} has {a} fewer {X} than {M}, and {b} more than {L}. {N} has {c} {X}.": [
        ("How many {X} does {M} have?", "{c} + {a}"),
        ("How many {X} does {L} have?", "{c} - {b}"),
    ],
    "{N} has {a} {boxes} of {X} and {b} {boxes} of {Y}. Each {box} holds {c} pieces.": [
        ("How many {Y} does {N} have?", "{b} * {c}"),
        ("How many pieces does {N} have in total?", "({a} + {b}) * {c}"),
    ],
    "There are {a} {X} and {b} {Y} in each {box}. {N} has {c} {boxes}.": [
        ("How many {X} does {N} have?", "{a} * {c}"),
        ("How many more {Y} than {X} are in each {box}?", "{b} - {a}"),
    ],
    "{N} had {a} {boxes} with {b} {X} each, and {lost} {c} of the {boxes}.": [
        ("How many {X} are left?", "({a} - {c}) * {b}"),
        ("How many {X} did {N} have before?", "{a} * {b}"),
    ],
    "{N} packs {d} {X} and {a} {Y}. Each {box} takes {b} {X}.": [
        ("How many {boxes} are needed for the {X}?", "{d} / {b}"),
    ],
    "{N} shares {d} {X} equally among {b} friends, and keeps {a} {Y}.": [
        ("How many {X} does each friend get?", "{d} / {b}"),
    ],
    "{N} had {e} {X} and {lost} {a}. The rest went into {boxes} of {b}.": [
        ("How many {boxes} did {N} fill?", "({e} - {a}) / {b}"),
    ],
}
PROBLEMS = [(story, *asked) for story, questions in STORIES.items() for asked in questions]


def solved(question: str, expression: str, source: str) -> Conversation:
    """One call to the calculator, and then its result alone."""
    result = calculator(expression)
    messages: list[Message] = [{"role": "user", "content": question}]
    messages += tool_use("calculator", {"expression": expression}, result)
    return Conversation([*messages, {"role": "assistant", "content": result}], source)


def _draw(rng: random.Random) -> tuple[str, str]:
    story, question, expression = rng.choice(PROBLEMS)
    words: dict[str, object] = dict(
        zip("NMLXY", rng.sample(NAMES, 3) + rng.sample(THINGS, 2), strict=True)
    )
    for names, choices in (
        ("got get", GAINS),
        ("lost lose", LOSSES),
        ("box boxes", HOLDERS),
        ("t1 t2 t3", TIMES),
    ):
        words |= zip(names.split(), rng.choice(choices), strict=True)
    while True:
        a, b, c = rng.sample(range(2, rng.choice([15, 99, 500])), 3)
        d = b * rng.randint(2, 20)
        fields = words | {"a": a, "b": b, "c": c, "d": d, "e": d + a}
        if int(calculator(expression.format(**fields))) > 0:
            return f"{story}\n\n{question}".format(**fields), expression.format(**fields)


def story_chats(count: int, *, held_out: bool) -> list[Conversation]:
    rng, problems = random.Random(0), dict[str, str]()
    while len(problems) < count:
        question, expression = _draw(rng)
        if is_held_out(question) == held_out:
            problems[question] = expression
    rows = enumerate(problems.items(), start=1)
    return [solved(*problem, f"story-problems, row {row}") for row, problem in rows]


register_data("story-problems", story_chats, kind="sft", training_rows=1000)
