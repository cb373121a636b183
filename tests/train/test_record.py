from pathlib import Path

import pytest

from agentrl_lab.train import evaluate
from tests.practice import ROWS, run_with
from tests.scratch import (
    in_scratch,  # noqa: F401
    write,
)

pytestmark = pytest.mark.usefixtures("no_charts")


def asked(episodes):
    return {episode["task"]["query"] for episode in episodes}


def test_a_run_remembers_its_rows_whatever_happens_to_the_file(
    said,
):
    run = run_with("run", {"data.train": write("rows.jsonl", ROWS)})
    unseen = asked(run.rollouts("eval", 0))
    assert len(unseen) == 2
    write("rows.jsonl", ROWS[::-1])
    for keys in {}, {"eval.limit": 500}, {"eval.limit": 500, "data.eval": write("b.jsonl", ROWS)}:
        result = evaluate("run", keys, quiet=False)
        assert (asked(result.episodes), result.n_eval) == (unseen, 2)
        assert any("trained on 18 of the 20" in line for line in said)
    seen = [row for row in ROWS if row["question"] not in unseen][:2]
    assert evaluate("run", {"data.eval": seen}).n_seen == 2


@pytest.mark.parametrize("changed", ["the data", "paid.py"])
def test_a_resumed_run_names_what_changed_and_measures_its_start_again(changed, capsys):
    reward = "def reward(attempt):\n    return attempt.task.info['level'] + {}"
    rows = [row | {"level": 0} for row in ROWS]
    keys = {"data.train": write("rows.jsonl", rows), "reward": write("paid.py", reward.format(0))}
    assert run_with("run", keys).summary["before"] == 0
    if changed == "paid.py":
        write("paid.py", reward.format("1.0"))
    else:
        write("rows.jsonl", [row | {"level": 1} for row in ROWS])
    summary = run_with("run", keys | {"steps": 3}, resume=True).summary
    assert f"{changed} has changed" in capsys.readouterr().out
    assert summary["before"] == summary["after"] == 1


def test_using_only_the_weights_of_an_older_run_runs_none_of_its_files():
    convert = write("convert.py", "def convert(row):\n    return row")
    run = run_with("run", {"data.train": write("rows.jsonl", ROWS), "data.convert": convert})
    (run.path / "trained.json").unlink()
    write("convert.py", "open('ran', 'w').close()")
    assert evaluate("run/model", {"eval.limit": 1}).n_eval == 1 and not Path("ran").exists()
