import io
import json

import pytest

from agentrl_lab.train import evaluate, train
from agentrl_lab.utils.log import printable


@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        ("cartpole-ppo", {}),
        ("sft", {"batch_size": 4}),
        ("reward-model", {"batch_size": 4}),
        ("dpo", {"batch_size": 4}),
        ("rlhf-ppo", {"rollout.prompts": 2}),
    ],
)
def test_eval_repeats_a_runs_own_result_and_writes_nothing(
    cli, recipe, keys, tmp_path, monkeypatch
):
    monkeypatch.setattr("agentrl_lab.data.registry.GeneratedSet.rows", few_rows)
    run = train(recipe, keys | {"steps": 2, "eval.limit": 6}, out=tmp_path)
    files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert evaluate(tmp_path).figures == pytest.approx(run.summary["eval_after"])
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == files
    figures = run.summary["eval_after"]
    (tmp_path / "summary.json").unlink()
    assert evaluate(tmp_path).figures == pytest.approx(figures)
    next(tmp_path.glob("checkpoints/*")).unlink()
    code, output = cli("eval", tmp_path)
    assert (code, "no checkpoint yet" in output) == (2, True)


def few_rows(generated, *, held_out):
    return generated.generate(20, held_out=held_out)


def test_eval_of_bare_models(cli, own_files):
    assert "Held-out accuracy" in cli("eval", "tiny", "eval.limit=4")[1]
    assert "Held-out follow rate" in cli("eval", "tiny-sft", "--recipe=sft", "eval.limit=4")[1]
    code, output = cli("eval", "tiny-reward", f"data.train={own_files['dpo']}", "--json")
    result = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    assert (code, result["metric"], result["n_eval"]) == (0, "accuracy", 2)


def test_a_win_rate_against_a_model_of_ones_choice():
    keys = {"model": "tiny-sft", "eval.limit": 16, "rollout.max_new_tokens": 24}
    assert evaluate("tiny", keys, recipe="rlhf-ppo").figures["win_rate"] < 0.4


@pytest.fixture
def chat(cli, monkeypatch):
    def talk(typed, *words):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return cli("chat", *words)

    return talk


def test_chat_answers_each_line(chat):
    typed = "Repeat these words: cat dog\n\nSay fig two times.\n/new\n/quit\nSay owl two times.\n"
    code, output = chat(typed, "tiny-sft")
    assert (code, output.splitlines()[:2]) == (0, ["Sure: cat dog.", "Sure: fig fig."])
    assert "owl" not in output
    assert "might not fit" in chat("1" * 3000, "tiny-sft")[1]


def test_chat_with_a_reward_model_scores_replies(chat):
    typed = "Write about the fox in the park.\nThe fox is kind.\nThe fox is rude.\n"
    lines = chat(typed, "tiny-reward")[1].splitlines()
    kind, rude = (float(line.split()[1]) for line in lines[:2])
    assert kind > rude


def test_chat_explains_that_a_gymnasium_agent_cannot_talk(chat, tmp_path):
    train("cartpole-ppo", {"steps": 1, "eval.limit": 1}, out=tmp_path)
    code, output = chat("hello", tmp_path)
    assert (code, "no language model" in output) == (2, True)


def test_a_model_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\r\x9b你\n") == "a\\x1b[2J\\r\\x9b你\n"
