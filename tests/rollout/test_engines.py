"""The local replica and async training, which need neither Ray nor vLLM."""

import sys
import threading
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Request
from agentrl_lab.rollout.engines.local import by_opening
from agentrl_lab.rollout.pipeline import Pipeline
from agentrl_lab.train import evaluate, train
from agentrl_lab.train.resolve import load_config
from tests.rollout.engine_checks import RECIPES, SMALL, check_it_follows_the_trainer, new_trainer

# Staleness calls for a replica. With no later step to run ahead to, it stays up to date.
REPLICA = {"rollout.staleness": 1, "steps": 1}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_replica_follows_the_trainer(recipe):
    check_it_follows_the_trainer(recipe, REPLICA)


def test_a_replica_takes_adapters_merged(bare_gpt2):
    check_it_follows_the_trainer("rlvr", REPLICA | {"lora.rank": 4})
    keys = {"model": bare_gpt2, "rollout.max_new_tokens": 8, "system_prompt": "", "lora.rank": 4}
    check_it_follows_the_trainer("rlvr", REPLICA | keys, tolerance=1e-4)


def test_a_less_precise_sampler_disagrees_a_little():
    rounded = new_trainer("rlvr", {"rollout.precision": "bfloat16"}).step()
    assert 1e-5 < rounded["sampler_gap"] < 0.05


POLICY = SimpleNamespace(model=torch.nn.Linear(1, 1))


@given(st.integers(0, 5), st.integers(1, 4), st.integers(4, 12))
def test_every_step_is_played_once_and_within_the_bound(staleness, first, last):
    pipeline, played = Pipeline(MagicMock(), staleness, last), []

    def sample(step, version, *_):
        played.append(step)
        return step, version

    for step in range(first, last + 1):
        own, version = pipeline.get(step, POLICY, sample)
        assert own == step and step - 1 - version == min(staleness, step - first)
    pipeline.close()
    assert played == list(range(first, last + 1))


def test_sampling_goes_on_while_the_trainer_works():
    pipeline, started, updated = Pipeline(MagicMock(), 1, 2), threading.Event(), threading.Event()

    def play(step, *_):
        if step == 2:
            started.set()
            return updated.wait(30)

    pipeline.get(1, POLICY, play)
    assert started.wait(30)
    updated.set()
    assert pipeline.get(2, POLICY, play)


def test_an_async_run_repeats_and_records_its_versions(tmp_path):
    keys = SMALL | {"steps": 5, "rollout.staleness": 2, "eval.every": 2, "algo.correction": "tis"}
    one, two = (train("calculator", keys, out=tmp_path / name, quiet=True) for name in "ab")
    assert one.curve("staleness")[1] == [0, 1, 2, 2, 2]
    versions = [{e["seats"]["assistant"]["version"] for e in one.rollouts("train", 4)}]
    assert versions == [{1}]
    assert one.curve("sampler_gap") == two.curve("sampler_gap")
    assert one.metrics[0]["sampler_gap"] < 1e-5 < one.metrics[-1]["sampler_gap"]
    assert evaluate(one.path).figures == one.summary["eval_after"]


def test_a_failure_on_the_sampling_thread_stops_the_run(tmp_path):
    (tmp_path / "r.py").write_text(
        "import threading\ndef reward(attempt):\n"
        "    return 1 / (threading.current_thread() is threading.main_thread())",
        encoding="utf-8",
    )
    keys = SMALL | {"reward": tmp_path / "r.py", "rollout.staleness": 1}
    with pytest.raises(UserError, match="ZeroDivisionError"):
        train("rlvr", keys, out=tmp_path / "run", quiet=True)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rollouts")]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["rollout.engine=ray"], "pip install ray=="),
        (["rollout.engine=vllm"], "pip install vllm=="),
        (["rollout.engine=vllm", "vllm.python=nowhere/python"], "cannot be run"),
    ],
)
def test_a_missing_tier_gets_its_command(cli, tmp_path, monkeypatch, words, advice):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("agentrl_lab.rollout.engines.vllm_client.HAS_VLLM", "raise SystemExit(1)")
    code, output = cli("train", "rlvr", *words, "--out", tmp_path / "run")
    assert code == 2 and advice in output
    assert not (tmp_path / "run").exists()


def test_a_correction_weighs_the_gradient():
    def gradient(correction, shift):
        torch.manual_seed(0)
        trainer = new_trainer("rlvr", {"algo.correction": correction, "optim.max_grad_norm": 1e9})
        episodes = trainer.rollouts.for_step(trainer.policy, 1).episodes
        for seat in (seat for episode in episodes for seat in episode.seats.values()):
            seat.log_probs = [value - shift for value in seat.log_probs]
        experience = trainer.make_experience(episodes, torch.linspace(-1, 1, 8))
        return trainer.update(experience, torch.arange(8))["grad_norm"]

    plain = gradient("none", 1.0)
    assert gradient("icepop", 1.0) == pytest.approx(torch.e * plain, rel=1e-3)
    assert gradient("tis", 2.0) == pytest.approx(5 * plain, rel=1e-3)
    assert gradient("seq-mask-tis", 2.0) == 0


@pytest.mark.parametrize(
    ("keys", "correction", "low"),
    [
        ({}, "none", 0.5),
        ({"rollout.staleness": 12}, "tis", 0),
        ({"rollout.staleness": 12, "algo.correction": "none"}, "none", 0.5),
        ({"algo.correction": "icepop"}, "icepop", 0.5),
    ],
)
def test_stale_samples_are_corrected_unless_that_is_switched_off(keys, correction, low):
    algo = load_config("rlvr", keys).chosen_algo
    assert (algo.correction, algo.correction_low) == (correction, low)


def test_the_rows_of_a_long_opening_get_a_batch_of_their_own():
    menu, other = [*range(900)], [*range(300), *range(1000, 1500)]
    prompts = [[*menu, 1], [5], [*other, 1], [*menu, 2], [*menu, 3], [*other, 2], [*menu, 4]]
    assert by_opening([*map(Request, prompts)]) == [[0, 3, 4, 6], [1, 2, 5]]
