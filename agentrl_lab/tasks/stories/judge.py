"""What a good story really is, and the noisy labels that are all a model gets to see of that.

With people, true quality is unknown. Here it is a rule, hidden from every trainer, so that a
reward model can be checked against the thing that it stands in for. All labels are synthetic.
"""

import math
import random
import re

from agentrl_lab.data.rows import Preference
from agentrl_lab.rewards.registry import Attempt, register_reward
from agentrl_lab.tasks import words
from agentrl_lab.tasks.stories.writer import (
    ANIMALS,
    MOODS,
    MOST_SENTENCES,
    PLACES,
    Topic,
    draw_topic,
    write_story,
)

# The labels err at random, more often on close calls, and have a weakness for length.
LABEL_NOISE, LABEL_BONUS_PER_SENTENCE = 0.5, 0.25

_SLOTS = {"animal": ANIMALS, "place": PLACES, "mood": MOODS, "verb": words.VERBS}
_SLOTS |= {"colour": words.CATEGORIES["colours"], "thing": words.CATEGORIES["things"]}
_FORMS = [
    re.compile(form.format(**{k: f"(?P<{k}>{'|'.join(choices)})" for k, choices in _SLOTS.items()}))
    for form in (
        r"The {mood} {animal} {verb} in the {place}\.",
        r"The {animal} is (?P<degree>very |not )?{mood}\.",
        r"The {animal} finds a {colour} {thing}\.",
    )
]


def sentences(story: str) -> list[str]:
    return re.split(r"(?<=\.) ", story.strip())


def story_quality(title: str, story: str) -> int:
    """The hidden judge, who likes short, cheerful, varied stories that keep to their topic.

    Each sentence earns +1 for a pleasant mood and -1 for an unpleasant one ("not" turns it
    round), but -1 for any mood word already used. The wrong animal or place costs 1 more.
    Nonsense, and any sentence after the fourth, earns -2 and nothing else.
    """
    topic, quality = Topic.of(title), 0
    used: set[str] = set()
    for number, sentence in enumerate(sentences(story), start=1):
        match = next(filter(None, (form.fullmatch(sentence) for form in _FORMS)), None)
        if not match or number > MOST_SENTENCES:
            quality -= 2
            continue
        parts = match.groupdict()
        quality -= (parts["animal"], parts.get("place", topic.home)) != topic
        if mood := parts.get("mood"):
            cheer = (mood in words.PLEASANT) - (mood in words.UNPLEASANT)
            quality += -1 if mood in used else -cheer if parts.get("degree") == "not " else cheer
            used.add(mood)
    return quality


def story_preferences(count: int, *, held_out: bool) -> list[Preference]:
    """Pairs of stories of different quality, with noisy labels. They are the same in every run."""
    rng = random.Random(0)
    pairs: list[Preference] = []
    while len(pairs) < count:
        topic = draw_topic(rng, held_out=held_out)
        first, second = write_story(rng, topic), write_story(rng, topic)
        lead = story_quality(topic.title, first) - story_quality(topic.title, second)
        if not lead:
            continue
        bonus = LABEL_BONUS_PER_SENTENCE * (len(sentences(first)) - len(sentences(second)))
        if rng.random() > 1 / (1 + math.exp(-(lead + bonus) / LABEL_NOISE)):
            first, second = second, first
        source = f"stories, row {len(pairs) + 1}"
        pairs.append(Preference([{"role": "user", "content": topic.title}], first, second, source))
    return pairs


@register_reward
def story_judge(attempt: Attempt) -> float:
    """A story's true quality."""
    return story_quality(attempt.task.query, attempt.response)
