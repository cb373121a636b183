import pytest

from agentrl_lab.envs import Turn
from agentrl_lab.errors import UserError
from agentrl_lab.train import train
from agentrl_lab.train.resolve import load_config
from tests.practice import ROWS, build_trainer
from tests.scratch import (
    env_that,
    in_scratch,  # noqa: F401
    write,
)

pytestmark = pytest.mark.usefixtures("no_charts")


def chats(*opening):
    turns = (
        [{"role": "user", "content": row["question"]}, {"role": "assistant", "content": "Yes."}]
        for row in ROWS
    )
    return write("chats.jsonl", [{"messages": [*opening, *each]} for each in turns])


def test_a_warm_start_with_a_system_message_teaches_no_held_out_task():
    keys = {"data.train": ROWS[:10], "data.eval": ROWS[10:], "warm_start.steps": 9}
    keys["warm_start.data"] = chats({"role": "system", "content": "Be brief."})
    trainer = build_trainer(load_config("rlvr", keys).warm_start_stage())
    taught = {each.row.messages[1]["content"] for each in trainer.examples}
    assert taught and taught <= {row["question"] for row in ROWS[:10]}


def test_an_environment_that_needs_a_truth_which_a_demonstration_lacks():
    def make_env(task):
        int(task.ground_truth)
        return env_that(lambda task: Turn())(task)

    keys = {"env": make_env, "warm_start.steps": 1, "warm_start.data": chats()}
    with pytest.raises(UserError, match="A demonstration has no ground truth"):
        train("rlvr", keys | {"data.train": "sums"}, out="run")
