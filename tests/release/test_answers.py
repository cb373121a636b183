"""What a learner stored under any release passes today's graders, once it has been migrated."""

import shutil
from pathlib import Path

import pytest

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.grading import grade
from agentrl_lab.course.migrations import with_new_imports
from agentrl_lab.utils.plugins import run_file

FIXTURES = Path(__file__).parents[1] / "fixtures"
COURSE = Course.find(FIXTURES)
SOLUTIONS = sorted(FIXTURES.glob("*/solutions/*/*.py"))
RETIRED = {"code_reward", "divide_by_length", "group_by_state", "windowed", "winning_side"}
RETIRED |= {"with_notes", "with_observations"}


def test_all_the_solutions_are_pinned():
    releases = [path.parents[2].name for path in SOLUTIONS]
    assert (releases.count("00e29d6"), releases.count("7154f68")) == (74, 115)


@pytest.mark.parametrize("solution", SOLUTIONS, ids=lambda p: f"{p.parents[2].name}-{p.stem}")
def test_a_released_solution_passes(solution, tmp_path):
    answer = Path(shutil.copy(solution, tmp_path))
    answer.write_text(with_new_imports(solution.read_text(encoding="utf-8")), encoding="utf-8")
    exercises = [each for each in COURSE.exercises.values() if each.stem == solution.stem]
    if solution.stem in RETIRED:
        assert not exercises and callable(getattr(run_file(answer), solution.stem))
        return
    assert exercises
    for exercise in exercises:
        if exercise.name == "result_tokens":  # the released one is wrong with real templates
            assert "whole system prompt" in grade(exercise, answer).reasons[0]
        elif not exercise.name.startswith("train_"):  # a build's last stage trains for long
            verdict = grade(exercise, answer)
            assert verdict.state == "passed", verdict.reasons


@pytest.mark.slow
@pytest.mark.parametrize(
    "solution",
    [p for p in SOLUTIONS if p.stem.startswith("build_") and "sampler" not in p.stem],
    ids=lambda p: p.stem,
)
def test_a_released_build_trains(solution):
    exercise = COURSE.exercises[solution.stem.replace("build_", "train_")]
    assert grade(exercise, solution).state == "passed"
