"""Run a lesson's own source at its full size, so that a test checks what the reader sees."""

import runpy

import matplotlib.pyplot as plt
import pytest

from agentrl_lab import exercise
from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.course.lesson import QUICK
from agentrl_lab.course.notebooks import unstarted


def run_lesson(name):
    """The lesson's variables after a run on the reference code."""
    source = PACKAGE.parent / "notebooks" / "src" / f"{name}.py"
    with unstarted(Course.find(PACKAGE)) as root, pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.delenv(QUICK, raising=False)
        patch.setattr(plt, "show", plt.close)
        try:
            return runpy.run_path(str(source))
        finally:
            exercise.stand_ins.clear()
