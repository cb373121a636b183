"""Instructions about a few words, and the chats that SFT learns them from."""

import random
import re

from agentrl_lab.data.registry import register_data
from agentrl_lab.data.rows import Conversation
from agentrl_lab.messages import Message
from agentrl_lab.rewards.registry import Attempt, register_reward
from agentrl_lab.tasks import words
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.tasks.stories.writer import draw_topic, write_story

STORY_SHARE, TWO_TURN_SHARE = 0.3, 0.2


def draw_worksheet(rng: random.Random, *, held_out: bool) -> tuple[str, str]:
    """An instruction and a right answer, from the training or the held-out side."""
    while True:
        category, other = rng.sample(sorted(words.CATEGORIES), 2)
        count = rng.choice(list(words.NUMBER_WORDS))
        members = rng.sample(words.CATEGORIES[category], count)
        mixed = [members[0], *rng.sample(words.CATEGORIES[other], 2)]
        rng.shuffle(mixed)
        number, listed = words.NUMBER_WORDS[count], " ".join(members)
        instruction, answer = rng.choice(
            [
                (f"Name {number} {category}.", members),
                (f"Repeat these words: {listed}", members),
                (f"Reverse these words: {listed}", members[::-1]),
                (f"Give the first word: {listed}", members[:1]),
                (f"Give the last word: {listed}", members[-1:]),
                (f"Say {members[0]} {number} times.", members[:1] * count),
                (f"Pick the {category}: {' '.join(mixed)}", members[:1]),
            ]
        )
        if is_held_out(instruction) == held_out:
            return instruction, f"Sure: {' '.join(answer)}."


def is_followed(instruction: str, reply: str, example: str) -> bool:
    """Whether a reply is as right as the example. Only "Name…" has more than one right answer."""
    asked = re.fullmatch(r"Name \w+ (\w+)\.", instruction)
    named = re.fullmatch(r"Sure: ([a-z ]+)\.", reply.strip())
    if not (asked and named):
        return reply.strip() == example
    names = named[1].split()
    members = set(names) & set(words.CATEGORIES.get(asked[1], []))
    return len(names) == len(members) == len(example.split()) - 1


def instruction_chats(count: int, *, held_out: bool) -> list[Conversation]:
    """Synthetic chats of one or two turns, the same in every run.

    Training chats also ask for stories. A story has no right answer, so held-out chats ask for
    none, and each of them ends in an instruction of its own.
    """
    rng = random.Random(0)
    chats: list[Conversation] = []
    asked: set[str] = set()
    while len(chats) < count:
        messages: list[Message] = []
        for _ in range(2 if rng.random() < TWO_TURN_SHARE else 1):
            if not held_out and rng.random() < STORY_SHARE:
                topic = draw_topic(rng, held_out=False)
                query, reply = topic.title, write_story(rng, topic)
            else:
                query, reply = draw_worksheet(rng, held_out=held_out)
            messages += [
                {"role": "user", "content": query},
                {"role": "assistant", "content": reply},
            ]
        if not (held_out and query in asked):
            chats.append(Conversation(messages, f"instructions, row {len(chats) + 1}"))
        asked.add(query)
    return chats


@register_reward
def follows_instruction(attempt: Attempt) -> float:
    """1 if the reply does what the instruction asked, otherwise 0."""
    return is_followed(attempt.task.query, attempt.response, attempt.task.ground_truth)


register_data("instructions", instruction_chats, kind="sft", judge="follows_instruction")
