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


@pytest.mark.parametrize(
    "filed",
    [lambda name, n: {"split": name}, lambda name, n: {"extra_info": {"split": name, "index": n}}],
)
def test_a_column_that_names_the_split_does_not_make_another_task(filed):
    def rows(name, numbers):
        return [{"question": f"Q{n}", "answer": "1"} | filed(name, n * len(name)) for n in numbers]

    keys = {"data.train": rows("train", range(6)), "data.eval": rows("test", range(4, 8))}
    split = load_data(load_config("calculator", keys | {"agent": "agent.py"}))[""]
    assert [task.query for task in split.train] == ["Q0", "Q1", "Q2", "Q3"]
