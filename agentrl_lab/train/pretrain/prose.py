"""Plain text with no chat around it: worksheets, little stories and werewolf games.

These give the model words and skills. Using them when asked in a chat is left for the labs to
teach, and the werewolf moves are random, so the corpus holds the game's language but no strategy.
"""

import random
from collections import Counter

from agentrl_lab.tasks import words
from agentrl_lab.tasks.instructions import draw_worksheet
from agentrl_lab.tasks.stories.writer import draw_topic, write_story
from agentrl_lab.tasks.werewolf.rules import ROLES


def worksheet(rng: random.Random) -> str:
    """An instruction about a few words, and on the next line its answer."""
    return "\n".join(draw_worksheet(rng, held_out=False))


def story(rng: random.Random) -> str:
    """A title, and on the next line its story."""
    topic = draw_topic(rng, held_out=False)
    return f"{topic.title}\n{write_story(rng, topic)}"


def werewolf_game(rng: random.Random) -> str:
    """The first round or two of a game as one player sees it, with every move drawn at random."""
    alive = words.NAMES[: len(ROLES)]
    roles = dict(zip(alive, rng.sample(ROLES, len(ROLES)), strict=True))
    me = rng.choice(alive)
    lines = [f"You are {me}. Your role is {roles[me]}."]
    if roles[me] == "werewolf":
        partner = next(name for name in alive if name != me and roles[name] == "werewolf")
        lines.append(f"Your partner is {partner}.")

    for day in range(1, rng.choice([1, 1, 2]) + 1):
        victim, target = rng.choice(alive), rng.choice(alive)
        potion = rng.choice([f"I heal {victim}.", f"I poison {target}.", "I pass."])
        night = {
            "werewolf": f"Choose a victim. I kill {victim}.",
            "seer": f"Choose a player. I check {target}. {target} is a {roles[target]}.",
            "witch": f"The victim is {victim}. Use a potion? {potion}",
            "villager": "You sleep.",
        }
        lines.append(f"Night {day}. {night[roles[me]]}")
        if rng.random() < 0.8:
            alive.remove(victim)
            lines.append(f"Day {day}. {victim} died. Speak.")
        else:
            lines.append(f"Day {day}. Nobody died. Speak.")
        lines += [f"{name}: {_speech(rng, alive)}" for name in alive]
        ballots = {name: rng.choice(alive) for name in alive}
        lines.append(f"Vote. {' '.join(f'{name} votes {ballots[name]}.' for name in alive)}")
        out = Counter(ballots.values()).most_common(1)[0][0]
        alive.remove(out)
        lines.append(f"{out} is out. Last words: {_speech(rng, alive)}")
        if me not in alive:
            break
    return "\n".join(lines)


def _speech(rng: random.Random, alive: list[str]) -> str:
    name, role = rng.choice(alive), rng.choice(ROLES)
    forms = ["I accuse {0}.", "I defend {0}.", "I am a {1}.", "I checked {0}: {1}.", "I pass."]
    return rng.choice([*forms, "I vote {0}."]).format(name, role)
