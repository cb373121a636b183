import pytest

from agentrl_lab.errors import UserError
from agentrl_lab.train import train
from tests.practice import ROWS, letters, run_with

pytestmark = pytest.mark.usefixtures("no_charts")
SMALL = {"steps": 1, "eval.limit": 1, "rollout.prompts": 1, "rollout.samples": 2}


def functions(count):
    return [
        {"text": f"Add {n}.", "code": f"f = lambda x: x + {n}", "tests": [f"f(1) == {n + 1}"]}
        for n in range(count)
    ]


def test_a_reference_solution_that_fails_stops_the_run(tmp_path):
    rows = functions(6)
    rows[3]["code"] = "f = lambda x: x"
    keys = SMALL | {"data.train": rows[1:], "data.eval": rows[:1]}
    with pytest.raises(
        UserError, match=r"(?s)1 of the 5 rows.*row 3.*x: x\n.*f\(1\) gave 1, not 4"
    ):
        train("code", keys, out=tmp_path / "run", quiet=True)
    assert not (tmp_path / "run").exists()
    assert train("code", keys | {"scoring.check": False}, out=tmp_path / "run", quiet=True).summary


def test_the_tests_of_every_row_are_read_before_training(tmp_path):
    rows = [*functions(200), {"text": "Last.", "tests": ["f(1 == 2"]}]
    with pytest.raises(UserError, match="row 201: the test"):
        train("code", SMALL | {"data.train": rows}, out=tmp_path / "run", quiet=True)


@pytest.mark.parametrize(
    ("reward", "change"),
    [
        ("strict_integer", {"answer": "3.5"}),
        ("calls", {"tools": [{"name": "f"}], "calls": [{"name": "g", "arguments": {}}]}),
        ("answer", {"tools": [{"name": "f"}], "calls": [{"name": "g", "arguments": {}}]}),
    ],
)
def test_a_reference_that_a_built_in_reward_refuses(tmp_path, reward, change):
    with pytest.raises(UserError, match="does not pay the reference answer"):
        run_with(tmp_path, {"reward": reward, "data.train": [row | change for row in ROWS]})


def compares_text_with_a_number(attempt):
    return attempt.response == int(attempt.task.ground_truth)


def the_same_for_trl(completions, answer, **_):
    return [c == truth for c, truth in zip(completions, answer, strict=True)]


@pytest.mark.parametrize("reward", [compares_text_with_a_number, the_same_for_trl])
def test_a_users_reward_that_pays_no_answer_stops_the_run(tmp_path, reward):
    with pytest.raises(UserError, match="earn more than a wrong answer"):
        run_with(tmp_path, {"reward": reward, "rollout.samples": 4})


@pytest.mark.parametrize(
    "reward",
    [
        lambda attempt: -1.0 * (f"<answer>{attempt.task.ground_truth}<" not in attempt.response),
        lambda attempt: "please" in attempt.response,
        lambda attempt: letters(attempt) / len(attempt.task.ground_truth),
    ],
    ids=["another format and scale", "no use of the truth", "the model's replies differ"],
)
def test_a_users_reward_that_may_work_is_let_through(tmp_path, reward):
    assert run_with(tmp_path, {"reward": reward, "rollout.samples": 8}).summary
