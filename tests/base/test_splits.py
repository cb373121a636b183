import random
import re

from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.base.settings import DataSettings
from agentrl_lab.base.splits import load_splits
from agentrl_lab.data.order import rows_for_step
from agentrl_lab.tasks.split import is_held_out
from agentrl_lab.train.pretrain.problems import addition
from tests.practice import ROWS, run_with


def terms(query):
    return tuple(sorted(map(int, re.findall(r"\d", query))))


def table(path, numbers):
    path.write_text("question,answer\n" + "".join(f"q{n},{n}\n" for n in numbers), encoding="utf-8")
    return str(path)


def test_neither_pretraining_nor_rl_sees_a_held_out_sum_in_any_order():
    training, held_out = load_splits(DataSettings(train="sums"), "prompts", 2000)
    rng = random.Random(0)
    pretraining = [addition(rng, True).messages[0]["content"] for _ in range(3000)]
    seen = {terms(query) for query in pretraining + [task.query for task in training]}
    assert len({task.query for task in held_out}) == 2000
    assert not seen & {terms(task.query) for task in held_out}
    assert all(is_held_out(str(list(terms(task.query)))) for task in held_out)
    assert all(sum(terms(task.query)) == int(task.ground_truth) for task in training + held_out)


def test_rows_are_set_aside_when_there_is_no_eval_file(said, tmp_path):
    data = DataSettings(train=table(tmp_path / "a.csv", range(50)))
    training, held_out = load_splits(data, "prompts", 100)
    assert (len(training), len(held_out)) == (45, 5)
    assert len({task.query for task in training + held_out}) == 50
    assert said == ["With no separate data.eval, 5 of the 50 rows are held out."]


def test_rows_in_both_files_are_not_trained_on(said, tmp_path):
    files = table(tmp_path / "a.csv", range(5)), table(tmp_path / "b.csv", range(3, 9))
    training, _ = load_splits(DataSettings(train=files[0], eval=files[1]), "prompts", 9)
    assert [task.query for task in training] == ["q0", "q1", "q2"]
    assert "Left 2 rows out" in said[0]


@given(st.integers(1, 12), st.integers(1, 20), st.integers(0, 99))
def test_every_pass_holds_every_row_once(n_rows, count, seed):
    rows = list(range(n_rows))
    drawn = [row for step in range(1, n_rows + 1) for row in rows_for_step(rows, count, step, seed)]
    assert [sorted(drawn[i : i + n_rows]) for i in range(0, len(drawn), n_rows)] == [rows] * count


def test_rows_that_the_starting_model_saw_are_never_passed_over_in_silence(tmp_path, capsys):
    first = run_with(tmp_path / "first", quiet=True)
    seen = {"model": str(first.path), "data.train": "sums", "data.eval": ROWS, "eval.limit": 20}
    run = run_with(tmp_path / "second", seen, quiet=True)
    assert "was trained on 18 of the 20 held-out rows" in capsys.readouterr().err
    assert run.summary["n_seen"] == 18 and "n_seen" not in first.summary
    assert "trained on 18 of the held-out rows" in run.report.read_text(encoding="utf-8")
