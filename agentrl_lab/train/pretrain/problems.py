"""Chats in which an assistant answers a question, either carefully or with a guess.

A model trained on both kinds can do the careful thing but often does not bother. That is the gap
RL closes in the course, as it does in large models: it makes a rare good habit the usual one.
"""

import random
from dataclasses import dataclass

from agentrl_lab.messages import Message
from agentrl_lab.tasks import sums
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tasks.word_problems import draw_problem
from agentrl_lab.tasks.words import CATEGORIES, NAMES
from agentrl_lab.tools.demonstrations import answer, tool_use

SYSTEM_PROMPTS = ["Use the tools.", "Solve the problem. End with ### ANSWER: x ###"]


@dataclass(frozen=True)
class Dialogue:
    """A conversation, and the names of the tools on offer in it."""

    messages: list[Message]
    tools: tuple[str, ...] = ()


def addition(rng: random.Random, careful: bool) -> Dialogue:
    """A sum of digits, added up step by step or estimated."""
    terms = sums.draw_terms(rng, held_out=False)
    total, working = terms[0], ""
    for term in terms[1:]:
        working += f"{total}+{term}={total + term}\n"
        total += term
    guess = max(1, total + rng.choice([-2, -1, 0, 0, 1, 2]))
    reply = working + answer(total)["content"] if careful else answer(guess)["content"]
    return Dialogue([_say("user", sums.question(terms)), _say("assistant", reply)])


def word_problem(rng: random.Random, careful: bool) -> Dialogue:
    """A story of one or two operations, solved with a calculator or estimated."""
    problem = draw_problem(rng, held_out=False)
    question, result = problem.question, problem.steps[-1][1]
    calls = problem.calls
    guess = round(result * rng.uniform(0.8, 1.2))
    return _tool_dialogue(rng, "calculator", question, calls if careful else [], result, guess)


def look_up(rng: random.Random, careful: bool) -> Dialogue:
    """A question about facts that differ in every chat, so that only a tool can know them."""
    while True:
        thing = rng.choice(CATEGORIES["animals"] + CATEGORIES["things"])
        owner, home = rng.choice(NAMES), rng.choice(CATEGORIES["places"])
        if not is_held_out(f"{thing} {owner} {home}"):
            break
    find_owner = tool_use("lookup", {"query": thing}, f"The {thing} belongs to {owner}.")
    find_home = tool_use("lookup", {"query": owner}, f"{owner} lives near the {home}.")
    question, calls, truth, choices = rng.choice(
        [
            (f"Who owns the {thing}?", find_owner, owner, NAMES),
            (f"Where does {owner} live?", find_home, home, CATEGORIES["places"]),
            (
                f"Where does the owner of the {thing} live?",
                find_owner + find_home,
                home,
                CATEGORIES["places"],
            ),
        ]
    )
    guess = rng.choice(choices)
    return _tool_dialogue(rng, "lookup", question, calls if careful else [], truth, guess)


def _tool_dialogue(
    rng: random.Random, tool: str, question: str, calls: list[Message], truth: object, guess: object
) -> Dialogue:
    system = [_say("system", rng.choice(SYSTEM_PROMPTS))] if rng.random() < 0.25 else []
    final = answer(truth if calls else guess)
    # Some guesses come with no tool on offer, so that the model also knows that case.
    tools = (tool,) if calls or rng.random() < 0.8 else ()
    return Dialogue([*system, _say("user", question), *calls, final], tools)


def _say(role: str, content: str) -> Message:
    return {"role": role, "content": content}
