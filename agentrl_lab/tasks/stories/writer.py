"""Little stories about an animal in a place: the course's task with no single right answer."""

import random
import re
from typing import NamedTuple

from agentrl_lab.data.tasks import Task
from agentrl_lab.tasks import words
from agentrl_lab.tasks.split import is_held_out

ANIMALS, PLACES = words.CATEGORIES["animals"], words.CATEGORIES["places"]
MOODS = words.PLEASANT + words.UNPLEASANT + words.NEUTRAL
MOST_SENTENCES = 4


class Topic(NamedTuple):
    hero: str
    home: str

    @property
    def title(self) -> str:
        """The topic as the model is asked it."""
        return f"Write about the {self.hero} in the {self.home}."

    @classmethod
    def of(cls, title: str) -> "Topic":
        if not (match := re.fullmatch(r"Write about the (\w+) in the (\w+)\.", title)):
            raise ValueError(f"a story's prompt reads '{cls('fox', 'park').title}', not {title!r}")
        return cls(*match.groups())


def draw_topic(rng: random.Random, *, held_out: bool) -> Topic:
    while True:
        topic = Topic(rng.choice(ANIMALS), rng.choice(PLACES))
        if is_held_out(topic.title) == held_out:
            return topic


def write_story(rng: random.Random, topic: Topic) -> str:
    """A few sentences, of any mood, that mostly keep to the topic."""
    sentences = []
    for _ in range(rng.randint(1, MOST_SENTENCES)):
        animal = topic.hero if rng.random() < 0.8 else rng.choice(ANIMALS)
        place = topic.home if rng.random() < 0.8 else rng.choice(PLACES)
        mood = rng.choice(MOODS)
        colour, thing = (rng.choice(words.CATEGORIES[kind]) for kind in ("colours", "things"))
        forms = [
            f"The {mood} {animal} {rng.choice(words.VERBS)} in the {place}.",
            f"The {animal} is {rng.choice(['', 'very ', 'not '])}{mood}.",
            f"The {animal} finds a {colour} {thing}.",
        ]
        sentences.append(rng.choice(forms))
    return " ".join(sentences)


def story_tasks(count: int, *, held_out: bool) -> list[Task]:
    """Requests for a story, the same in every run. There are only 144 topics, so they repeat."""
    rng = random.Random(0)
    return [
        Task(draw_topic(rng, held_out=held_out).title, "", f"stories, row {row}")
        for row in range(1, count + 1)
    ]
