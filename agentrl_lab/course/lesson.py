"""What a notebook needs of the course: the learner's code, checks, hints and fresh run folders."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from IPython import get_ipython

from agentrl_lab import exercise as marks
from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.clinic import Case
from agentrl_lab.course.grading import grade
from agentrl_lab.course.hints import next_hint
from agentrl_lab.course.mine import switch_on
from agentrl_lab.course.plots import use_course_style
from agentrl_lab.course.record import fingerprint, record_verdict
from agentrl_lab.runs import Run
from agentrl_lab.runs.comparison import Comparison
from agentrl_lab.runs.report import describe_result
from agentrl_lab.train import compare, train
from agentrl_lab.utils.files import unused_path

QUICK = "AGENTRL_LAB_QUICK"
Size = TypeVar("Size")


class Lesson:
    """Make one in a notebook's first cell.

    From then on each cell runs on your files as they were last saved, and says whose code ran.
    """

    def __init__(self) -> None:
        self.course = Course.find()
        use_course_style()
        self._before_cell()
        if shell := get_ipython():
            for event, hook in (
                ("pre_run_cell", self._before_cell),
                ("post_run_cell", self._after_cell),
            ):
                # Running the first cell again must not leave two lessons reporting.
                for old in shell.events.callbacks[event][:]:
                    if isinstance(getattr(old, "__self__", None), Lesson):
                        shell.events.unregister(event, old)
                shell.events.register(event, hook)

    def check(self, name: str) -> None:
        """Grade one exercise."""
        exercise = self.course.exercise(name)
        graded = fingerprint(exercise)
        verdict = grade(exercise, exercise.file)
        record_verdict(exercise, graded, verdict)
        next_step = {
            "passed": "The cells below now run on your code.",
            "failed": f'The cells below run on it as it is. Try lesson.hint("{name}").',
            "not started": f"Fill in {exercise.short_path}. Until then the reference runs.",
        }
        print(f"{name}: {verdict.state}. {next_step[verdict.state]}")
        for reason in verdict.reasons:
            print(f"  - {reason}")

    def hint(self, name: str) -> None:
        """Show one more hint."""
        print(next_hint(self.course.exercise(name)))

    def size(self, full: Size, quick: Size) -> Size:
        """How large an experiment is: `quick` when CI only checks that the notebook runs."""
        return quick if os.environ.get(QUICK) else full

    def train(self, recipe: str, overrides: dict[str, Any] | None = None) -> Run:
        """Train into a new folder under `runs/`, and print the result."""
        shown = {k: v.name if isinstance(v, Path) else v for k, v in (overrides or {}).items()}
        changes = " ".join(f"{key}={value}" for key, value in shown.items())
        print(f"{recipe} {changes}".strip(), end="... ", flush=True)
        run = train(recipe, self._sized(overrides), out=self.new_path(recipe), quiet=True)
        print(describe_result(run.summary))
        return run

    def admit(self, case: Case) -> Run:
        """Train a case of the clinic."""
        with case.running():
            run = self.train(case.recipe, dict(case.settings))
        marks.called.clear()  # or the list of whose code ran would name the fault
        return run

    def compare(
        self, recipe: str, overrides: dict[str, Any], vary: dict[str, list[Any]]
    ) -> Comparison:
        """Compare settings over three seeds, in a new folder under `runs/`."""
        return compare(
            [recipe],
            self._sized(overrides),
            vary=vary,
            seeds=self.size(3, quick=1),
            out=self.new_path("comparison"),
            say=lambda line: print(".", end="", flush=True),
        )

    def new_path(self, name: str) -> Path:
        """A place under `runs/` that nothing uses yet."""
        (self.course.root / "runs").mkdir(exist_ok=True)
        return unused_path(self.course.root / "runs" / name)

    @contextmanager
    def swapping(self, name: str, function: Callable[..., Any]) -> Iterator[None]:
        """Within the block, run this function in an exercise's place, to see what breaks."""
        marks.stand_ins[self.course.exercise(name).name] = function
        try:
            yield
        finally:
            switch_on(self.course)
            marks.called.pop(name, None)

    def _sized(self, overrides: dict[str, Any] | None) -> dict[str, Any]:
        return (overrides or {}) | self.size({}, {"steps": 2, "eval.limit": 4})

    def _before_cell(self, *_: object) -> None:
        switch_on(self.course)
        marks.called.clear()

    def _after_cell(self, *_: object) -> None:
        if marks.called:
            print(f"[{marks.describe_code(marks.called)}]")
