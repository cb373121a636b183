"""What a learner stored under any release passes today's graders, once it has been migrated."""

import shutil
from pathlib import Path

import pytest

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.grading import grade
from agentrl_lab.course.migrations import with_new_imports

FIXTURES = Path(__file__).parents[1] / "fixtures"
COURSE = Course.find(FIXTURES)
SOLUTIONS = sorted(FIXTURES.glob("*/solutions/*/*.py"))


def test_all_the_solutions_are_pinned():
    releases = [path.parents[2].name for path in SOLUTIONS]
    assert (releases.count("00e29d6"), releases.count("7154f68")) == (74, 115)


@pytest.mark.parametrize("solution", SOLUTIONS, ids=lambda p: f"{p.parents[2].name}-{p.stem}")
def test_a_released_solution_passes(solution, tmp_path):
    answer = Path(shutil.copy(solution, tmp_path))
    answer.write_text(with_new_imports(solution.read_text(encoding="utf-8")), encoding="utf-8")
    exercises = [each for each in COURSE.exercises.values() if each.stem == solution.stem]
    assert exercises
    for exercise in exercises:
        if not exercise.name.startswith("train_"):  # a build's last stage trains for long
            verdict = grade(exercise, answer)
            assert verdict.state == "passed", verdict.reasons


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in COURSE.exercises if name.startswith("train_")])
def test_a_released_build_trains(name):
    exercise = COURSE.exercises[name]
    solution = FIXTURES / "7154f68" / exercise.solution.relative_to(exercise.root)
    assert grade(exercise, solution).state == "passed"
