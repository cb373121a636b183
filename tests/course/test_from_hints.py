"""Builds that a language model wrote from the notebook and the hints alone, and did not run."""

import shutil
from pathlib import Path

import pytest

from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.course.grading import graded_tests, run_test
from agentrl_lab.course.notebooks import execute

ANSWERS = Path(__file__).with_name("from_hints")
STAGES = {name: e for name, e in Course.find(PACKAGE).exercises.items() if e.is_stage}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_passes(name):
    quick = [test for test in graded_tests(STAGES[name]) if not hasattr(test, "trains")]
    assert quick
    for test in quick:
        run_test(test, ANSWERS / STAGES[name].file.name)


@pytest.mark.slow
@pytest.mark.parametrize("notebook", sorted({stage.notebook for stage in STAGES.values()}))
def test_the_notebook_runs_on_them(notebook, course):
    own = [stage for stage in course.exercises.values() if stage.notebook == notebook]
    for stage in own:
        shutil.copyfile(ANSWERS / stage.file.name, stage.file)
    ran = execute(course.root, PACKAGE.parent / "notebooks" / "src" / f"{notebook}.py", quick=True)
    text = "".join(each.get("text", "") for c in ran.cells for each in c.get("outputs", []))
    assert all(f"{stage.name}: passed" in text for stage in own), text
