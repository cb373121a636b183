"""Opening run folders: one from an earlier release, and ones that were damaged."""

import json
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM

from agentrl_lab.errors import UserError
from agentrl_lab.runs import Run
from agentrl_lab.train import train

EPISODES = "rollouts/train_000000-000049.jsonl"


def test_a_format_1_run_opens_whole(stored, cli):
    run = Run.open(stored)
    assert (run.config["trainer"], run.summary["format"], run.summary["steps"]) == ("rl", 1, 4)
    assert run.curve("reward")[0] == [1, 2, 3, 4]
    assert (len(run.rollouts("train", 4)), len(run.rollouts("eval", 0))) == (6, 2)
    assert AutoModelForCausalLM.from_pretrained(stored / "model").config.hidden_size == 8
    assert "== eval step 4, sums.jsonl" in cli("rollouts", stored, "--step", "last")[1]
    assert "Replies are cut short" in cli("doctor", stored)[1]
    assert cli("report", stored)[0] == 0
    assert "Held-out accuracy" in run.report.read_text(encoding="utf-8")


def test_a_format_1_run_goes_on_from_its_checkpoint(stored, no_charts):
    before = Run.open(stored).metrics
    run = train(stored / "config.yaml", {"steps": 5}, out=stored, resume=True)
    assert (run.metrics[:4], run.summary["steps"]) == (before, 5)
    events = EventAccumulator(str(stored / "tensorboard")).Reload().Scalars("length")
    steps, lengths = run.curve("length")
    assert [event.step for event in events] == steps
    assert [event.value for event in events] == pytest.approx(lengths)


@pytest.mark.parametrize("finished", [True, False])
def test_a_later_format_is_refused_even_while_unfinished(stored, finished):
    if not finished:
        (stored / "summary.json").unlink()
    (stored / "format.json").write_text('{"format": 2}', encoding="utf-8")
    with pytest.raises(UserError, match=r"has format 2\. Upgrade"):
        train(stored / "config.yaml", out=stored, resume=True)


def changed(**changes):
    """Change the first object in a file."""

    def change(text):
        value, end = json.JSONDecoder().raw_decode(text)
        return json.dumps(value | changes) + text[end:]

    return change


DAMAGE = [
    ("doctor", "config.yaml", lambda text: "", "holds None"),
    ("doctor", "config.yaml", lambda text: "steps: 4", "'trainer': Field required"),
    ("doctor", "config.yaml", lambda text: "trainer: rl\nrollout: 3", "'rollout'"),
    ("doctor", "config.yaml", lambda text: "[" * 5000, "nested more than 20"),
    ("doctor", "summary.json", lambda text: text[:50], "is damaged"),
    ("doctor", "summary.json", lambda text: "{}", "'metric': Field required"),
    ("doctor", "summary.json", changed(format="one"), "'format'"),
    ("doctor", "summary.json", changed(before=None), "'before'"),
    ("doctor", "metrics.jsonl", lambda text: "\0\0\n" + text, "line 1 is damaged"),
    ("doctor", "metrics.jsonl", lambda text: text.replace("\n", "\r"), "line 1 is damaged"),
    ("doctor", "metrics.jsonl", lambda text: text + "[5]\n", "line 5 is damaged"),
    ("doctor", "metrics.jsonl", changed(reward="0,5"), "line 1 is damaged: 'reward'"),
    ("rollouts", "format.json", lambda text: "[" * 5000, "is damaged"),
    ("rollouts", EPISODES, changed(step="1"), "line 1 is damaged: 'step'"),
    ("rollouts", EPISODES, changed(task={}), "line 1 is damaged: 'task.query'"),
    ("rollouts", EPISODES, changed(seats={"a": {"messages": [1]}}), "'seats.a.messages.0'"),
    ("rollouts --step last", "rollouts/steps_000000-000049.jsonl", changed(split=1), "'split'"),
]


@pytest.mark.parametrize(("command", "name", "damage", "cause"), DAMAGE)
def test_damage_is_named(stored, cli, command, name, damage, cause):
    path = stored / name
    path.write_text(damage(path.read_text(encoding="utf-8")), encoding="utf-8")
    code, output = cli(*command.split(), stored)
    assert code == 2
    assert str(path) in output and cause in output


def test_a_torn_last_line_is_left_out_with_one_note(stored, cli, tmp_path):
    path = shutil.move(stored, tmp_path / "torn") / Path("metrics.jsonl")
    path.write_bytes(path.read_bytes() + '{"step": 5, "七'.encode()[:-1])
    code, output = cli("doctor", path.parent)
    assert (code, output.count("line 5 was only partly written")) == (0, 1)


def test_a_log_that_an_editor_saved_loses_no_row(stored, no_charts):
    before, path = Run(stored).metrics, stored / "metrics.jsonl"
    text = path.read_text(encoding="utf-8").strip().replace("\n", "\r\n\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    assert Run(stored).metrics == before
    run = train(stored / "config.yaml", {"steps": 5}, out=stored, resume=True)
    assert (run.metrics[:4], len(run.metrics)) == (before, 5)
