import os
import signal
import sys
from pathlib import Path

import pytest

from agentrl_lab.errors import UserError
from agentrl_lab.runs import Run
from agentrl_lab.train import train
from agentrl_lab.train.resolve import load_config
from agentrl_lab.train.resume import check_resume
from tests.practice import SMALL, letters, run_with

pytestmark = pytest.mark.usefixtures("no_charts")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_that_was_never_a_run_is_not_resumed(tmp_path, tiny):
    tiny.save(tmp_path / "model")
    config = tmp_path / "config.yaml"
    config.write_text(f"recipe: rlvr\nsteps: 1\nmodel: {tmp_path / 'model'}\n", encoding="utf-8")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="--out"):
        train(config, out=tmp_path, resume=True)
    assert contents(tmp_path) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process with no notice")
def test_sigterm_saves_as_ctrl_c_does(tmp_path):
    def terminate(step, metrics):
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        run_with(tmp_path, callbacks=[terminate])
    assert len(list(tmp_path.glob("checkpoints/*"))) == 1
    assert [row["step"] for row in run_with(tmp_path, resume=True).metrics] == [1, 2]


def test_a_reward_that_exits_is_a_reward_that_fails(tmp_path):
    def reward(attempt):
        return sys.exit() if steps == [1] else 0.0

    steps = []
    with pytest.raises(UserError, match="SystemExit"):
        run_with(tmp_path, {"reward": reward}, callbacks=[lambda step, _: steps.append(step)])
    steps.clear()
    assert len(list(tmp_path.glob("checkpoints/*"))) == 1
    assert run_with(tmp_path, {"reward": reward}, resume=True).summary["steps"] == 2


@pytest.mark.parametrize(
    "change",
    [{"optim.lr": 1e-5}, {"tools.timeout": 9.0}, {"checkpoint.every": 3}, {"device": "cpu"}],
    ids=str,
)
def test_a_setting_that_gets_a_run_going_may_change_and_is_recorded(tmp_path, change):
    def stop(step, metrics):
        raise KeyboardInterrupt

    keys = SMALL | {"reward": letters}
    with pytest.raises(KeyboardInterrupt):
        train("calculator", keys, out=tmp_path, callbacks=[stop])
    run = train("calculator", keys | change, out=tmp_path, resume=True)
    (recorded,) = run.inputs["changes"]
    assert recorded["step"] == 1 and recorded["change"].startswith(*change)
    assert run.metrics[1]["lr"] == change.get("optim.lr", 1e-4)


@pytest.mark.skipif(os.name == "nt", reason="making links takes privileges")
@pytest.mark.parametrize("name", ["report.html.partial", "report.html"])
def test_a_link_in_a_run_folder_is_not_written_through(stored, cli, name):
    outside = Path("thesis.txt").resolve()
    outside.write_text("mine", encoding="utf-8")
    (stored / name).unlink(missing_ok=True)
    (stored / name).symlink_to(outside)
    assert "Traceback" not in cli("report", stored)[1]
    assert outside.read_text(encoding="utf-8") == "mine" and Run.open(stored).summary


def test_a_slow_agent_may_be_given_more_time(tmp_path):
    run = run_with(tmp_path / "run", {"steps": 1})
    assert not check_resume(
        run, load_config(run.path / "config.yaml", {"agent_timeout": 600, "steps": 2})
    )
    with pytest.raises(UserError, match="seed was 0"):
        check_resume(run, load_config(run.path / "config.yaml", {"seed": 1, "steps": 2}))
