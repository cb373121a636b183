import pytest

from agentrl_lab.envs import Turn
from tests.practice import run_with
from tests.scratch import (
    env_that,
    in_scratch,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.mark.parametrize(
    "keys",
    [
        {"algo.lam": 0.9},
        {"lora.alpha": 4},
        {"tools.use": "algebra"},
        {"reward": "answer", "env": env_that(lambda task: Turn())},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_setting_with_no_effect_says_so(keys, capsys):
    run_with("run", keys | {"steps": 1})
    notes = [line for line in capsys.readouterr().out.splitlines() if "has no effect" in line]
    assert len(notes) == 1 and notes[0].startswith(f"Note: {next(iter(keys))}=")
