"""Hints, one more each time they are asked for, and the solution only after the last."""

import yaml

from agentrl_lab.course.catalogue import Exercise
from agentrl_lab.course.language import chosen, in_language
from agentrl_lab.course.store import recall, remember


def all_hints(exercise: Exercise, language: str = "en") -> list[str]:
    path = exercise.file.with_name(in_language("hints.yaml", language))
    return list(yaml.safe_load(path.read_text(encoding="utf-8"))[exercise.name])


def next_hint(exercise: Exercise) -> str:
    """The hints seen so far and one more."""
    hints = all_hints(exercise, chosen(exercise.root))
    asked = recall(exercise.root, "hints").get(exercise.name, 0) + 1
    remember(exercise.root, "hints", exercise.name, asked)
    lines = [f"Hint {n} of {len(hints)}: {hint}" for n, hint in enumerate(hints[:asked], start=1)]
    if asked < len(hints):
        lines.append("Ask again for the next hint.")
    elif asked == len(hints):
        lines.append("That was the last hint. Ask again to see where the solution is.")
    else:
        lines.append(f"The solution is in solutions/{exercise.lab}/{exercise.stem}.py")
    return "\n\n".join(lines)
