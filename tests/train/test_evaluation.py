import pytest

from agentrl_lab.envs import Turn
from agentrl_lab.errors import UserError
from agentrl_lab.train import evaluate
from tests.practice import ROWS, SMALL, run_with
from tests.scratch import (
    env_that,
    in_scratch,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("no_charts")


def test_dropped_episodes_are_counted_and_are_in_no_figure():
    turns = iter([Turn(reward=1, scores={"accuracy": 1}), Turn(dropped=True)] * 40)
    keys = {"data.eval": ROWS, "env": env_that(lambda task: next(turns)), "eval.samples": 4}
    figures = evaluate("tiny", keys | {"eval.temperature": 1, "rollout.max_new_tokens": 2}).figures
    assert (figures["pass@1"], figures["reward"], figures["dropped"]) == (1, 1, 0.5)


def test_n_is_the_count_that_was_measured():
    env = env_that(lambda task: Turn(reward=1, dropped=int(task.ground_truth) > 2))
    keys = {"env": env, "data.eval": ROWS[:10], "eval.limit": 10}
    summary = run_with("run", keys).summary
    assert (summary["n_eval"], summary["n_before"], summary["after"]) == (2, 2, 1)


def test_an_unplayed_prompt_is_not_a_reward_of_zero():
    rows = [*ROWS[:3], {"question": "cat " * 99, "answer": 1}]
    keys = SMALL | {"eval.limit": 4, "rollout.max_context": 60, "reward": lambda attempt: -1}
    result = evaluate("tiny", keys | {"data.eval": rows})
    assert (result.figures["reward"], result.figures["unplayed"], result.n_eval) == (-1, 0.25, 3)
    with pytest.raises(UserError, match=r"Raise rollout\.max_context"):
        evaluate("tiny", keys | {"data.eval": rows[3:]})


def test_eval_says_that_the_training_temperature_has_no_effect(said):
    keys = {"eval.limit": 1, "rollout.temperature": 2}
    evaluate("tiny", keys, quiet=False)
    assert "Did you mean eval.temperature?" in " ".join(said)
