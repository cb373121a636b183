"""The graded tests are tested: they must pass what is right and fail what is wrong."""

import textwrap

import pytest

from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.course.grading import Wrong, grade, graded_tests, run_test
from agentrl_lab.course.hints import all_hints
from agentrl_lab.course.stubs import STUB_BODY, solution_text, stub_text
from tests.course import (
    answers_v0_1,
    answers_v0_2,
    answers_v0_3,
    answers_v0_4,
    answers_v0_5,
    answers_v0_6,
    answers_v0_7,
    answers_v1_0,
)
from tests.course.mutation import mutants

COURSE = Course.find(PACKAGE)
ANSWERS = {
    "v0_1": answers_v0_1,
    "v0_2": answers_v0_2,
    "v0_3": answers_v0_3,
    "v0_4": answers_v0_4,
    "v0_5": answers_v0_5,
    "v0_6": answers_v0_6,
    "v0_7": answers_v0_7,
    "v1_0": answers_v1_0,
}

# The stages of the builds are tested in test_builds.py.
EXERCISES = {name: e for name, e in COURSE.exercises.items() if not e.is_stage}
each_exercise = pytest.mark.parametrize("exercise", EXERCISES.values(), ids=EXERCISES)
pytestmark = pytest.mark.filterwarnings("ignore")  # wrong answers divide by zero and worse


@pytest.fixture
def save(tmp_path):
    def write(exercise, source):
        path = tmp_path / exercise.file.name
        path.write_text(source, encoding="utf-8")
        return path

    return write


def with_body(exercise, body):
    return stub_text(exercise).replace(STUB_BODY, textwrap.indent(textwrap.dedent(body), "    "))


@each_exercise
def test_the_stub_is_not_started(exercise, save):
    assert grade(exercise, save(exercise, stub_text(exercise))).state == "not started"


@each_exercise
def test_the_solution_and_another_right_answer_pass(exercise, save):
    other = with_body(exercise, ANSWERS[exercise.lab].RIGHT[exercise.name])
    for source in (solution_text(exercise), other):
        verdict = grade(exercise, save(exercise, source))
        assert verdict.state == "passed", verdict.reasons


@each_exercise
def test_wrong_answers_fail_and_are_named(exercise, save):
    wrong, solution = ANSWERS[exercise.lab].WRONG[exercise.name], solution_text(exercise)
    assert len(wrong) >= 2
    top, _, body = solution.rpartition('"""')
    for old, new, diagnosis in wrong:
        assert old in body
        verdict = grade(exercise, save(exercise, f'{top}"""{body.replace(old, new)}'))
        assert verdict.state == "failed", new
        assert diagnosis in " ".join(verdict.reasons), verdict.reasons


@each_exercise
def test_doing_nothing_fails(exercise, save):
    assert grade(exercise, save(exercise, with_body(exercise, "pass"))).state == "failed"


@each_exercise
def test_calling_the_reference_fails(exercise, save):
    module = ".".join(exercise.source.relative_to(PACKAGE.parent).with_suffix("").parts)
    verdict = grade(exercise, save(exercise, f"from {module} import {exercise.name}"))
    assert "library's own" in verdict.reasons[0]


@each_exercise
def test_hints_come_in_stages(exercise):
    hints = all_hints(exercise)
    assert len(hints) >= 2
    assert all(isinstance(hint, str) for hint in hints)


@pytest.mark.parametrize("lab", COURSE.titles)
def test_nine_in_ten_mutants_are_caught(lab, save):
    """Mutants that merely crash are too easy, so they are left out of the count."""
    total, crashes, survivors = 0, 0, []
    for exercise in (e for e in EXERCISES.values() if e.lab == lab):
        for change, source in mutants(solution_text(exercise)):
            total += 1
            path = save(exercise, source)
            try:
                for test in graded_tests(exercise):
                    run_test(test, path)
            except Wrong as failure:
                crashes += failure.__cause__ is not None
                continue
            survivors.append(f"{exercise.name}: {change}")
    print(f"{total} mutants: {crashes} crash, {len(survivors)} survive:", *survivors, sep="\n")
    if lab == "v1_0":
        # Its four short functions have few mutants. Those that only change the reward's numbers
        # are right answers, so they must survive, and no other may.
        assert survivors == answers_v1_0.RIGHT_MUTANTS
    assert total > (50 if lab == "v1_0" else 100)
    assert len(survivors) <= 0.1 * (total - crashes)
