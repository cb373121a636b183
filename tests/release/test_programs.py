"""A program that was written against a release keeps working."""

import json
from pathlib import Path

import pytest

from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.grading import grade
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.settings import flatten
from tests.release import surface

RELEASE = Path(__file__).parents[1] / "fixtures" / "00e29d6"
RELEASED = json.loads((RELEASE / "surface.json").read_text(encoding="utf-8"))
SOLUTIONS = sorted(RELEASE.glob("solutions/*/*.py"))


def assert_takes_the_same_calls(old, new):
    for place, (name, kind, default) in enumerate(old):
        (now,) = [each for each in new if each[:2] == [name, kind]]
        assert default in (None, now[2]), f"the default of {name} changed"
        assert kind != "POSITIONAL_OR_KEYWORD" or new.index(now) == place, f"{name} moved"
    added = [each for each in new if each[0] not in [name for name, *_ in old]]
    assert all(default is not None or "VAR" in kind for _, kind, default in added)


def assert_kept(old, new):
    if "parameters" in old:
        assert_takes_the_same_calls(old["parameters"], new["parameters"])
    for name, member in old.get("members", {}).items():
        assert_kept(member, new["members"][name])


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_is_there_and_takes_the_same_calls(name):
    assert_kept(RELEASED["names"][name], surface.describe(surface.find(name)))


@pytest.mark.parametrize(
    "changed", [lambda b, a=1: 0, lambda a, b=2: 0, lambda a: 0, lambda a, b=1, *, c: 0]
)
def test_a_changed_signature_is_caught(changed):
    with pytest.raises((AssertionError, ValueError)):
        assert_kept(surface.describe(lambda a, b=1: 0), surface.describe(changed))


def test_commands_keep_their_options():
    now = surface.commands()
    for name, options in RELEASED["commands"].items():
        assert set(options) <= set(now[name])


@pytest.mark.parametrize("recipe", RELEASED["recipes"])
def test_every_released_setting_is_accepted(recipe):
    settings = RELEASED["recipes"][recipe]
    now = flatten(load_config(recipe, settings).model_dump())
    unused = [key for key in settings if key.startswith("werewolf.") and "werewolf" not in recipe]
    assert all(now[key] == value for key, value in settings.items() if key not in unused)


def test_all_the_solutions_are_pinned():
    assert len(SOLUTIONS) == 74


@pytest.mark.parametrize("solution", SOLUTIONS, ids=lambda path: path.stem)
def test_a_released_solution_passes_todays_graders(solution):
    verdict = grade(Course.find(RELEASE).exercise(solution.stem), solution)
    assert verdict.state == "passed", verdict.reasons
