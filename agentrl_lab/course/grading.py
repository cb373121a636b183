"""Run an exercise's graded tests, the same way for pytest, a notebook and the project's own tests.

A graded test is a function in `labs/<lab>/test_*.py` with one parameter, named after its exercise.
"""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn
from unittest.mock import patch

from agentrl_lab import exercise as marks
from agentrl_lab.course.attempts import code_of, is_started, load_attempt
from agentrl_lab.course.catalogue import Exercise
from agentrl_lab.course.deadline import TookTooLong, deadline
from agentrl_lab.course.prints import limited_print
from agentrl_lab.errors import UserError
from agentrl_lab.utils.plugins import describe_failure, run_file

GradedTest = Callable[[Callable[..., Any]], None]
# How long a test may spend in the learner's code: of an exercise, a build's stage, and training.
SECONDS, STAGE_SECONDS, TRAINING_SECONDS = 5, 15, 600
ENDLESS = "still running after"


class Wrong(AssertionError):
    """A graded test failed, and its message says how."""


class Mistake(Wrong):
    """It failed in a well-known way, and its message names the cause."""


class TimedOut(Mistake):
    """It did not return. The exercise's other tests would only wait as long again."""


class NotStarted(Wrong):
    """The file is still the stub."""


@dataclass(frozen=True)
class Verdict:
    state: Literal["passed", "failed", "not started"]
    reasons: tuple[str, ...] = ()

    @property
    def is_endless(self) -> bool:
        return any(ENDLESS in reason for reason in self.reasons)

    @classmethod
    def of(cls, failures: Iterable[Wrong]) -> "Verdict":
        failures = list(failures)
        if any(isinstance(failure, NotStarted) for failure in failures):
            return cls("not started")
        # A named cause explains the other failures, which would only distract from it.
        named = [failure for failure in failures if isinstance(failure, Mistake)]
        reasons = tuple(dict.fromkeys(map(str, named or failures)))
        return cls("failed" if failures else "passed", reasons[:2])


def grade(exercise: Exercise, path: Path) -> Verdict:
    """Run all of an exercise's graded tests on the file at `path`."""
    failures: list[Wrong] = []
    for test in graded_tests(exercise):
        try:
            run_test(test, path, failures)
        except Wrong as failure:
            failures.append(failure)
    limited_print.report()
    return Verdict.of(failures)


def trains(test: GradedTest) -> GradedTest:
    """Mark a test that trains for real. It runs only if the exercise's earlier tests passed."""
    vars(test)["trains"] = True
    return test


def run_test(test: GradedTest, path: Path, earlier: Sequence[Wrong] = ()) -> None:
    """Run one graded test on one file. Whatever goes wrong is raised as `Wrong`.

    Args:
        earlier: how the exercise's earlier tests failed.
    """
    name, is_long = subject_of(test), vars(test).get("trains")
    if not is_started(path, name):
        raise NotStarted(f"{name} is not started.")
    for failure in earlier:
        if is_long or isinstance(failure, TimedOut):
            raise failure
    seconds = TRAINING_SECONDS if is_long else SECONDS if name == path.stem else STAGE_SECONDS

    def forbidden(*args: object, **kwargs: object) -> NoReturn:
        raise Mistake(f"You called the library's own {name}. The exercise is to write it.")

    # The graded function's reference is out of reach, and all others use theirs. So a slip in an
    # earlier exercise is not held against this one. Both tables are put back afterwards.
    with patch.dict(marks.stand_ins, {name: forbidden}, clear=True), patch.dict(marks.called):
        try:
            with deadline(seconds, path):
                test(load_attempt(path, name))
        except TookTooLong as error:
            where = describe_failure(error, path).partition(":")[0]
            cause = f"{ENDLESS} {seconds} s. Is a loop endless, or the computer busy?"
            raise TimedOut(f"{where}: {cause}") from error
        except Mistake:
            raise
        except NotImplementedError as error:
            where = describe_failure(error, path).partition(":")[0]
            raise Mistake(f"{where}: the stub's `raise` is still there. Delete it.") from error
        except Wrong:
            _check_template_use(path, name)
            raise
        except UserError as error:
            raise Wrong(str(error)) from error
        except (Exception, SystemExit) as error:
            _check_template_use(path, name)
            raise Wrong(describe_failure(error, path)) from error


def _check_template_use(path: Path, name: str) -> None:
    """This slip fails far from its line, with a message about something else."""
    code = code_of(path, name)
    has_ids = re.search(r"['.]input_ids|(return_dict|tokenize)=False", code)
    if "apply_chat_template(" in code and not has_ids:
        raise Mistake('apply_chat_template returns a dict. Its ["input_ids"] are the tokens.')


def graded_tests(exercise: Exercise) -> list[GradedTest]:
    tests = [t for t in _tests_in(exercise.file.parent) if subject_of(t) == exercise.name]
    if not tests:
        raise UserError(f"labs/{exercise.lab} has no graded tests for {exercise.name}.")
    return tests


def subject_of(test: GradedTest) -> str:
    """The name of the exercise that a test grades."""
    return next(iter(inspect.signature(test).parameters), "")


@functools.cache
def _tests_in(lab: Path) -> list[GradedTest]:
    modules = [run_file(path) for path in sorted(lab.glob("test_*.py"))]
    return [test for m in modules for name, test in vars(m).items() if name.startswith("test_")]
