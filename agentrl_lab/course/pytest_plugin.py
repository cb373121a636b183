"""Makes `pytest labs/...` grade the learner's files and end in a scorecard."""

import io
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from rich.console import Console

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.grading import Verdict, Wrong, run_test, subject_of
from agentrl_lab.course.migrations import migrate
from agentrl_lab.course.prints import limited_print
from agentrl_lab.course.record import fingerprint, record_verdict
from agentrl_lab.course.scorecard import advice, print_scorecard


class Grader:
    def __init__(self, config: pytest.Config, labs: Path) -> None:
        self.course, self.labs = Course.find(labs), labs
        migrate(self.course)
        self.solutions = config.getoption("--solutions")
        self.fingerprints = {name: fingerprint(e) for name, e in self.course.exercises.items()}
        self.collected: Counter[str] = Counter()
        self.results: dict[str, list[Wrong | None]] = defaultdict(list)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if metafunc.definition.path.resolve().is_relative_to(self.labs):
            exercise = self.course.exercise(subject_of(metafunc.function))
            self.collected[exercise.name] += 1
            # The id puts the exercise's name in the test's, so that `-k NAME` selects it.
            path = exercise.solution if self.solutions else exercise.file
            metafunc.parametrize(exercise.name, [path], ids=[exercise.name])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        option = session.config.option
        only_labs = all(item.path.resolve().is_relative_to(self.labs) for item in session.items)
        if session.items and only_labs and option.tbstyle == "auto":
            # The scorecard replaces tracebacks. Any explicit --tb brings them back.
            option.tbstyle = "no"
            if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
                reporter.reportchars = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if not pyfuncitem.path.resolve().is_relative_to(self.labs):
            return None
        name, failure = subject_of(pyfuncitem.function), None
        try:
            earlier = list(filter(None, self.results[name]))
            run_test(pyfuncitem.function, Path(str(pyfuncitem.funcargs[name])), earlier)
        except Wrong as wrong:
            failure = wrong
        limited_print.report()
        self.results[name].append(failure)
        if len(self.results[name]) == self.collected[name] and not self.solutions:
            exercise = self.course.exercises[name]
            record_verdict(exercise, self.fingerprints[name], self._verdict(name))
        if failure:
            raise failure
        return True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        verdicts = {name: self._verdict(name) for name in self.results}
        # Passing some of an exercise's tests, as under -k, is not passing the exercise.
        for name, results in self.results.items():
            if len(results) < self.collected[name] and not any(results):
                del verdicts[name]
        if verdicts:
            terminalreporter.section(
                "scorecard of the solutions" if self.solutions else "scorecard"
            )
            console = Console(
                file=(text := io.StringIO()), force_terminal=terminalreporter.hasmarkup
            )
            print_scorecard(console, self.course, verdicts)
            terminalreporter.write(text.getvalue())
            if not self.solutions:
                terminalreporter.write_line(advice(self.course, verdicts))

    def _verdict(self, name: str) -> Verdict:
        return Verdict.of(failure for failure in self.results[name] if failure)
