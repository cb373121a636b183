"""A program that was written from the release's docs keeps working."""

import json
from pathlib import Path

import pytest

from agentrl_lab.train import evaluate
from agentrl_lab.train.resolve import TRAINERS, all_keys, load_config
from agentrl_lab.utils.settings import flatten
from tests.practice import letters, run_with
from tests.release import surface

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = json.loads((FIXTURES / "7154f68" / "surface.json").read_text(encoding="utf-8"))


def assert_takes_the_same_calls(old, new, is_class):
    for place, (name, kind, default) in enumerate(old):
        (now,) = [each for each in new if each[:2] == [name, kind]]
        assert default in (None, now[2]), f"the default of {name} changed"
        is_leading = kind == "POSITIONAL_OR_KEYWORD" and not (is_class and default)
        assert not is_leading or new.index(now) == place, f"{name} moved"
    added = [each for each in new if each[0] not in [name for name, *_ in old]]
    assert all(default is not None or "VAR" in kind for _, kind, default in added)


def assert_kept(old, new):
    if "parameters" in old:
        assert_takes_the_same_calls(old["parameters"], new["parameters"], "members" in old)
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
    renamed = {"code.sandbox": "wasm"} if recipe == "code" else {}
    assert {key: now[key] for key in settings} == settings | renamed


@pytest.mark.parametrize("trainer", RELEASED["settings"])
def test_every_documented_setting_is_known(trainer):
    assert set(RELEASED["settings"][trainer]) <= all_keys(TRAINERS[trainer]).keys()


@pytest.mark.usefixtures("no_charts")
def test_the_process_that_trained_a_run_need_not_be_given_its_objects_again(tmp_path):
    run = run_with(tmp_path, {"reward": letters})
    assert run.config["reward"] == "python:letters"
    assert evaluate(run.path).figures["reward"] == run.summary["after"]
