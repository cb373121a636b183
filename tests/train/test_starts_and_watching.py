"""What a run measures beside its headline: the other start, and sources that it never trains on."""

import pytest

from agentrl_lab.errors import UserError
from agentrl_lab.runs.report import describe_result, result_notes
from agentrl_lab.train import evaluate, train

BRIEF = {"steps": 2, "rollout.prompts": 2, "eval.limit": 40}


def test_the_gain_is_counted_from_the_better_start(tmp_path):
    run = train("calculator", BRIEF, out=tmp_path, quiet=True)
    keys = {"eval.limit": 40, "eval.temperature": 1}
    sampled = evaluate("tiny", keys, recipe="calculator").figures["accuracy"]
    summary = run.summary
    assert summary["starts"] == {"greedy": summary["before"], "sampled": sampled, "best": sampled}
    assert sampled > summary["before"]
    gain = f"the gain is {100 * (summary['after'] - sampled):+.1f} points"
    assert gain in describe_result(summary) and gain in run.report.read_text(encoding="utf-8")


@pytest.mark.parametrize("watch", [{"eval": "sums"}, {"train": "sums", "weight": 0}])
def test_a_watched_source_is_measured_apart_and_changes_nothing(watch, tmp_path, no_charts):
    source = {"sources": {"sums": watch | {"env": "single_turn"}}}
    plain = train("calculator", BRIEF, out=tmp_path / "plain", quiet=True)
    run = train("calculator", BRIEF | source, out=tmp_path / "run", quiet=True)
    assert run.curve("reward") == plain.curve("reward")
    for key in "metric", "before", "after", "n_eval":
        assert run.summary[key] == plain.summary[key]
    assert run.summary["eval_before"]["sums/n"] == 40
    assert any(note.startswith("On sums, which was not trained on") for note in result_notes(run))
    assert evaluate(run.path).figures == run.summary["eval_after"]


def test_a_watched_row_is_not_trained_on_by_another_source(tmp_path, no_charts):
    rows = [{"question": f"What is {n}+1?", "answer": n + 1} for n in range(4)]
    keys = {"data.train": rows, "data.eval": rows[:1], "sources.kept.eval": rows[1:3]}
    run = train("rlvr", BRIEF | keys, out=tmp_path, quiet=True)
    assert {episode["task"]["query"] for episode in run.episodes("train")} == {"What is 3+1?"}


def test_something_must_be_trained_on(tmp_path):
    with pytest.raises(UserError, match=r"data\.train is needed"):
        train("rlvr", {"data.train": "", "sources.sums.eval": "sums"}, out=tmp_path)
