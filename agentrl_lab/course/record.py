"""Each exercise's latest verdict, which is kept until its files change."""

import contextlib
import subprocess
import sys

from agentrl_lab.course.attempts import is_started
from agentrl_lab.course.catalogue import Course, Exercise
from agentrl_lab.course.grading import Verdict, grade
from agentrl_lab.course.helpers import helper_files
from agentrl_lab.course.migrations import migrate
from agentrl_lab.course.store import recall, remember
from agentrl_lab.course.update import digest, is_clone

GRADING_SECONDS = 1200  # since the last stage of a build trains


def fingerprint(exercise: Exercise) -> str:
    """Changes whenever the learner's file, a helper that it imports, or the lab's tests do."""
    helpers = helper_files(exercise.file)
    paths = [exercise.file, *helpers, *sorted(exercise.file.parent.glob("test_*.py"))]
    return digest(b"".join(path.read_bytes() for path in paths if path.exists()))


def record_verdict(exercise: Exercise, graded: str, verdict: Verdict) -> None:
    """`graded` is the fingerprint from before grading, in case the file was saved meanwhile."""
    entry = {"fingerprint": graded, "state": verdict.state, "reasons": verdict.reasons}
    remember(exercise.root, "results", exercise.name, entry)


def verdicts(course: Course) -> dict[str, Verdict]:
    """Where every exercise stands now. Files that changed since their last grading are graded."""
    migrate(course, notebooks=is_clone(course.root))  # a clone's lessons are as new as its code
    stale = [e for e in course.exercises.values() if recorded_verdict(e) is None]
    for lab in dict.fromkeys(exercise.lab for exercise in stale):
        print(f"Grading your changes in labs/{lab}...", file=sys.stderr)
        chosen = " or ".join(f"[{exercise.name}]" for exercise in stale if exercise.lab == lab)
        # In another process, so that an attempt cannot crash this one.
        command = [sys.executable, "-m", "pytest", f"labs/{lab}", "-k", chosen]
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(command, cwd=course.root, capture_output=True, timeout=GRADING_SECONDS)
    unfinished = Verdict("failed", ("Grading did not finish. Run pytest on this lab to see why.",))
    return {name: recorded_verdict(e) or unfinished for name, e in course.exercises.items()}


def current_verdict(exercise: Exercise) -> Verdict:
    """For one exercise, which is graded here if its file has changed since its last grading."""
    if (verdict := recorded_verdict(exercise)) is None:
        graded = fingerprint(exercise)
        record_verdict(exercise, graded, verdict := grade(exercise, exercise.file))
    return verdict


def recorded_verdict(exercise: Exercise) -> Verdict | None:
    """None if the files have changed since the last grading."""
    if not is_started(exercise.file, exercise.name):
        return Verdict("not started")
    entry = recall(exercise.root, "results").get(exercise.name, {})
    if entry.get("fingerprint") != fingerprint(exercise):
        return None
    return Verdict(entry["state"], tuple(entry["reasons"]))
