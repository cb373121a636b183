"""What a notebook needs of the course: the learner's code, checks, hints and fresh run folders."""

import inspect
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from IPython import get_ipython

from agentrl_lab import exercise as marks
from agentrl_lab.base.settings import RunConfig
from agentrl_lab.course.builds import GOALS, Log, held_out_score, run_build
from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.clinic import Case
from agentrl_lab.course.grading import grade
from agentrl_lab.course.hints import next_hint
from agentrl_lab.course.live import LiveLine
from agentrl_lab.course.mine import switch_on
from agentrl_lab.course.plots import use_course_style
from agentrl_lab.course.prints import limited_print
from agentrl_lab.course.record import current_verdict, fingerprint, record_verdict, recorded_verdict
from agentrl_lab.course.scorecard import SAVE, SAVE_AGAIN
from agentrl_lab.errors import UserError
from agentrl_lab.runs import Run
from agentrl_lab.runs.comparison import Comparison
from agentrl_lab.runs.report import describe_result
from agentrl_lab.train import compare, train
from agentrl_lab.train.loop import SHOWN
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.files import unused_path
from agentrl_lab.utils.log import notes
from agentrl_lab.utils.objects import PREFIX

QUICK = "AGENTRL_LAB_QUICK"
Size = TypeVar("Size")


class Lesson:
    """Make one in a notebook's first cell.

    From then on each cell runs on your files as they were last saved, and says whose code ran.
    """

    _line: LiveLine | None  # of this cell's latest long work
    _running: Run | None

    def __init__(self) -> None:
        self.course = Course.find()
        self._taught: set[str] = set()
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
            shell.set_custom_exc((Exception, KeyboardInterrupt), self._show_failure)

    def check(self, name: str) -> None:
        """Grade one exercise."""
        exercise = self.course.exercise(name)
        names = list(self.course.exercises)
        self._taught.update(names[: names.index(exercise.name) + 1])
        graded, is_unchanged = fingerprint(exercise), recorded_verdict(exercise) is not None
        verdict = grade(exercise, exercise.file)
        record_verdict(exercise, graded, verdict)
        next_step = {
            "passed": "The cells below now run on your code.",
            "failed": f'The cells below run on it as it is. Try lesson.hint("{name}").',
            "not started": f"Fill in {exercise.short_path}. Until then the reference runs. {SAVE}",
        }
        print(f"{name}: {verdict.state}. {next_step[verdict.state]}")
        for reason in verdict.reasons:
            print(f"  - {reason}")
        if verdict.state == "failed" and is_unchanged:
            print(f"{exercise.short_path} has not changed since its last check. {SAVE_AGAIN}")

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
        line = self._follow(recipe, load_config(recipe, keys := self._sized(overrides)).steps)
        print(f"{recipe} {changes}".strip(), end="... ", flush=True)

        def follow(step: int, metrics: dict[str, float]) -> None:
            figures = (f"{name} {metrics[name]:.2f}" for name in SHOWN if name in metrics)
            line.update(step, "Measuring..." if step == line.total else ", ".join(figures))

        self._running = Run(self.new_path(recipe))
        run = train(recipe, keys, out=self._running.path, quiet=True, callbacks=[follow])
        print(describe_result(run.summary))
        line.link(run.report)
        return run

    def build(self, stage: Callable[..., Any]) -> list[float]:
        """Run the last stage of a build, print its held-out result, and return what it logged."""
        goal, usual = GOALS[stage.__name__], inspect.signature(stage).parameters["steps"].default
        curve, log = self.progress(stage.__name__, steps := self.size(usual, quick=2))
        began = time.monotonic()
        trained = run_build(stage, goal, log, steps=steps)
        seconds, score = time.monotonic() - began, held_out_score(trained, goal, self.size(300, 4))
        print(
            f"{stage.__name__}: held-out {goal.figure} {score:.3g}, after {seconds:.0f} s of "
            f"training. The goal is {goal.target}."
        )
        return curve

    def progress(self, label: str, steps: int) -> tuple[list[float], Log]:
        """An empty curve, and a `log` for a training loop that fills it and shows the time left."""
        line = self._follow(label, steps)
        curve: list[float] = []

        def log(value: float) -> None:
            curve.append(float(value))
            line.update(len(curve), f"Latest: {curve[-1]:.3g}")

        return curve, log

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
        seeds, out = self.size(3, quick=1), self.new_path("comparison")
        line = self._follow(recipe, total=seeds * math.prod(map(len, vary.values())), unit="run")
        numbers = itertools.count()

        def launch(config: RunConfig, path: Path) -> None:
            print(".", end="", flush=True)
            line.update(next(numbers), f"Now: seed {config.seed}")
            train(config, out=path, quiet=True)

        with notes(quiet=True):
            keys = self._sized(overrides)
            comparison = compare([recipe], keys, vary=vary, seeds=seeds, out=out, launch=launch)
        line.link(comparison.write(out))
        return comparison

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

    def _follow(self, label: str, total: int, unit: str = "step") -> LiveLine:
        self._line, self._running = LiveLine(label, total, unit), None
        return self._line

    def _sized(self, overrides: dict[str, Any] | None) -> dict[str, Any]:
        return (overrides or {}) | self.size({}, {"steps": 2, "eval.limit": 4})

    def _before_cell(self, *_: object) -> None:
        switch_on(self.course)
        marks.called.clear()
        self._line = self._running = None

    def _after_cell(self, *_: object) -> None:
        limited_print.report()
        known = {n: who for n, who in marks.called.items() if who == "yours" or n in self._taught}
        if known:
            print(f"[{marks.describe_code(known)}]")

    def _show_failure(
        self, shell: Any, kind: type, error: BaseException, trace: Any, tb_offset: Any = None
    ) -> None:
        if lines := self._explain(error):
            vars(error)["_render_traceback_"] = lambda: lines  # IPython shows these instead
        shell.showtraceback((kind, error, trace), tb_offset=tb_offset)

    def _where_it_stopped(self) -> str:
        line, run = self._line, self._running
        where = f" {line.label} after {line.done} of {line.total} {line.unit}s" if line else ""
        text = f"Stopped{where}. Run the cell again to start over"
        # A config that holds the notebook's own objects cannot be read in a terminal.
        if run and run.exists and not run.summary and PREFIX not in str(run.config):
            folder = run.path.relative_to(self.course.root).as_posix()
            resume = f"agentrl-lab train {folder}/config.yaml --mine --resume --out {folder}"
            return f"{text}, or go on in a terminal, from the course's folder: {resume}"
        return f"{text}."

    def _explain(self, error: BaseException) -> list[str]:
        """The cause in a few lines, if it is known. A wrong result often fails only further on."""
        if isinstance(error, UserError):
            return [str(error)]
        if isinstance(error, KeyboardInterrupt):
            return [self._where_it_stopped()]
        lines = []
        for name in [name for name, who in marks.called.items() if who == "yours"]:
            if (verdict := current_verdict(self.course.exercises[name])).state == "failed":
                lines += [f"It used your {name}, which fails its check:"]
                lines += [f"  - {reason}" for reason in verdict.reasons]
        return [f"This cell stopped with {type(error).__name__}: {error}", *lines] if lines else []
