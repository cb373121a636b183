"""Switch the library over to the learner's functions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from agentrl_lab.course.attempts import is_started, load_attempt
from agentrl_lab.course.catalogue import Course, Exercise
from agentrl_lab.course.migrations import migrate
from agentrl_lab.course.prints import limited_print
from agentrl_lab.course.record import current_verdict, recorded_verdict
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import passes, stand_ins
from agentrl_lab.utils.plugins import describe_failure


def switch_on(course: Course) -> None:
    """Use every started exercise, right or wrong. Call it again to pick up edits."""
    migrate(course)
    stand_ins.clear()
    started = (e for e in course.exercises.values() if is_started(e.file, e.name))
    stand_ins.update({exercise.name: _stand_in(exercise) for exercise in started})


@contextmanager
def my_code(course: Course | None = None) -> Iterator[None]:
    """Within the block, the library calls your function for every exercise you have started."""
    with patch.dict(stand_ins):  # which puts the table back afterwards
        switch_on(course or Course.find())
        try:
            yield
        finally:
            limited_print.report()


def _stand_in(exercise: Exercise) -> Callable[..., Any]:
    """Loads on its first call, so that a broken file stops only the work that needs it."""
    function = None
    advice = f"Check it with: pytest labs/{exercise.lab} -k {exercise.name}"

    def yours(*args: Any, **kwargs: Any) -> Any:
        nonlocal function
        if not function and (verdict := recorded_verdict(exercise)) and verdict.is_endless:
            cause = "\n".join(verdict.reasons)
            raise UserError(f"Your {exercise.name} did not return in its check. {cause}\n{advice}")
        try:
            function = function or load_attempt(exercise.file, exercise.name)
            return function(*args, **kwargs)
        except UserError as error:
            if function:
                raise  # from another exercise that this one calls, and already explained
            raise UserError(f"Your {exercise.name} cannot be loaded. {error}\n{advice}") from error
        except Exception as error:
            cause = describe_failure(error, exercise.file)
            raise UserError(f"Your {exercise.name} failed. {cause}\n{advice}") from error

    passes[yours] = lambda: current_verdict(exercise).state == "passed"
    return yours
