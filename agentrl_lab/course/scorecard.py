"""Verdicts as text, ending in what to do next."""

from collections import Counter
from collections.abc import Mapping

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from agentrl_lab.course.catalogue import Course, Exercise
from agentrl_lab.course.grading import Verdict
from agentrl_lab.course.language import notebook_path
from agentrl_lab.course.shell import our_command

SAVE = "If you have written it already, save the file (Ctrl+S) and check again."
SAVE_AGAIN = "If you have mended it, save the file (Ctrl+S) and check again."
COLOURS = {"passed": "green", "failed": "bold red", "not started": "yellow"}


def print_scorecard(console: Console, course: Course, verdicts: Mapping[str, Verdict]) -> None:
    for lab, title in course.titles.items():
        names = [name for name, e in course.exercises.items() if e.lab == lab and name in verdicts]
        if not names:
            continue
        counts = Counter(verdicts[name].state for name in names)
        tally = ", ".join(f"{counts[state]} {state}" for state in COLOURS)  # type: ignore[index]
        console.print(Text(f"Lab {lab.replace('_', '.')}, {title}: {tally}", "bold"))
        for name in names:
            for line in _lines(name, verdicts[name]):
                console.print(line)
        console.print()


def next_exercise(course: Course, verdicts: Mapping[str, Verdict]) -> Exercise | None:
    """The first one not passed, from the latest lab that the learner has worked in onwards."""
    graded = [e for name, e in course.exercises.items() if name in verdicts]
    current = max((e.lab for e in graded if verdicts[e.name].state != "not started"), default="")
    remaining = [e for e in graded if verdicts[e.name].state != "passed"]
    return next(iter([e for e in remaining if e.lab >= current] or remaining), None)


def _lines(name: str, verdict: Verdict) -> list[RenderableType]:
    heading = Text.assemble("  ", (f"{verdict.state:<13}", COLOURS[verdict.state]), name)
    return [heading, *(Padding(Text(r), (0, 0, 0, 17), expand=False) for r in verdict.reasons)]


def advice(course: Course, verdicts: Mapping[str, Verdict]) -> str:
    """What to do next."""
    if exercise := next_exercise(course, verdicts):
        failed = verdicts[exercise.name].state == "failed"
        what = ("mend " if failed else "fill in ") + (f"{exercise.name} in " * exercise.is_stage)
        notebook = notebook_path(course.root, exercise.notebook)
        return (
            f"Next: {what}{exercise.short_path}, taught in {notebook}.\n"
            + f"{SAVE_AGAIN if failed else SAVE}\n"
            + f"For a hint: {our_command()} hint {exercise.name}"
        )
    if len(verdicts) < len(course.exercises):
        return f"All of these pass. Next: `{our_command()} status` shows what remains."
    return "Every lab is complete. Next: train on your own code by adding --mine to `train`."
