"""The best weights belong to a step that the run kept, whatever happened between its parts."""

import pytest
import torch

from agentrl_lab.runs.writer import best_checkpoint
from agentrl_lab.train import evaluate, train

pytestmark = pytest.mark.usefixtures("no_charts")
# At this rate, the held-out loss falls at every step.
KEYS = {"steps": 4, "eval.every": 1, "eval.limit": 4, "eval.metric": "loss", "optim.lr": 1e-4}
KEYS |= {"checkpoint.best": True, "checkpoint.every": 2, "checkpoint.keep": 9, "batch_size": 4}
KEYS |= {"optim.warmup": 0, "optim.schedule": "constant", "optim.name": "adam"}
RUINOUS = {"optim.lr": 0.5}


@pytest.fixture
def fit(tmp_path, own_files):
    (tmp_path / "convert.py").write_text("def convert(row):\n    return row\n", encoding="utf-8")
    keys = KEYS | {"data.train": own_files["sft"], "data.convert": tmp_path / "convert.py"}
    return lambda changes=None: train(
        "sft", keys | (changes or {}), out=tmp_path / "r", resume=True
    )


def assert_best_is(step, run):
    assert run.summary["best"]["step"] == best_checkpoint(run)["step"] == step
    assert evaluate(run.path / "best").figures["loss"] == pytest.approx(
        run.summary["best"]["score"]
    )


def lose_all_after_step_2(run):
    (run.path / "checkpoints" / "step_000004.pt").unlink()
    (run.path / "summary.json").unlink()


def test_they_are_measured_again_and_kept_when_a_file_was_edited(fit, tmp_path):
    assert_best_is(4, first := fit())
    weights = best_checkpoint(first)["network"]
    with (tmp_path / "convert.py").open("a", encoding="utf-8") as file:
        file.write("# a comment\n")
    assert_best_is(4, run := fit(RUINOUS | {"steps": 5}))
    torch.testing.assert_close(best_checkpoint(run)["network"], weights)


def test_they_are_never_those_of_a_lost_step(fit):
    lose_all_after_step_2(fit())
    assert_best_is(2, fit(RUINOUS))


def test_nor_when_the_checkpoint_does_not_hold_them(fit):
    lose_all_after_step_2(run := fit())
    saved = torch.load(path := run.path / "checkpoints" / "step_000002.pt")
    del saved["best"]
    torch.save(saved, path)
    assert_best_is(2, fit(RUINOUS))


def test_keeping_them_can_begin_at_a_resume(fit):
    fit({"checkpoint.best": False})
    assert_best_is(4, fit(RUINOUS | {"steps": 5}))
