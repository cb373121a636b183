import pytest

from tests.practice import ROWS, run_with

pytestmark = pytest.mark.usefixtures("no_charts")


def test_long_prompts_are_counted_and_the_run_goes_on(tmp_path, capsys):
    rows = [
        row | {"question": row["question"] + " cat" * 99 * (n < 12)} for n, row in enumerate(ROWS)
    ]
    keys = {"data.train": rows, "data.eval": [{"question": "2+7?", "answer": 9}], "steps": 8}
    run = run_with(tmp_path, keys | {"rollout.max_context": 60})
    assert "12 of 21 prompts leave no room" in capsys.readouterr().err
    assert len(run.metrics) == 8 and any(row.get("unplayed") == 1 for row in run.metrics)
