import pytest

from agentrl_lab.rl import RLTrainer
from agentrl_lab.train import cost, estimate


@pytest.fixture(autouse=True)
def each_work_takes_a_second(monkeypatch):
    monkeypatch.setattr(cost, "_timed", lambda work, patience=0: (work(), 1.0)[1])


@pytest.mark.parametrize("recipe", ["rlvr", "dpo", "cartpole-ppo", "capstone"])
def test_a_dry_run_writes_nothing(recipe, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, said = cli("train", recipe, "eval.limit=2", "--dry-run", "--out", "run")
    assert code == 0 and "Time: about" in said and not list(tmp_path.iterdir())
    assert ("warm start 0" in said) == (recipe == "capstone")


def test_one_batch_is_played_and_stands_for_the_rest(monkeypatch):
    played, step = [], RLTrainer.step
    monkeypatch.setattr(RLTrainer, "step", lambda t: (step(t), played.append(len(t.episodes)))[0])
    keys = {"steps": 10, "rollout.prompts": 6, "rollout.batch_size": 16, "eval.limit": 32}
    found = estimate("rlvr", keys | {"eval.every": 5})
    assert played == [16] and found.seconds["training"] == 10 * 3
    assert found.seconds["measuring"] == 4 * 2  # two starts, step 5 and the end


def test_without_it_a_run_needs_a_folder(cli):
    code, said = cli("train", "rlvr")
    assert code == 2 and "--out" in said
