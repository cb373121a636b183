import pytest

from agentrl_lab.base.splits import load_data
from agentrl_lab.envs import Turn
from agentrl_lab.train.resolve import load_config
from tests.scratch import (
    env_that,
    in_scratch,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("no_charts")


def test_rows_that_differ_only_in_hidden_state_are_different_tasks():
    rows = [{"query": "Guess my number.", "answer": n} for n in range(30)]
    config = load_config("rlvr", {"data.train": rows, "env": env_that(lambda task: Turn())})
    split = load_data(config)[""]
    assert (len(split.train), len(split.held_out)) == (27, 3)
