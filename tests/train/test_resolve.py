import pytest

from agentrl_lab.envs import Turn
from agentrl_lab.train.resolve import load_config
from tests.practice import run_with
from tests.scratch import (
    env_that,
    in_scratch,  # noqa: F401
)

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.mark.parametrize(
    "keys",
    [
        {"algo.lam": 0.9},
        {"lora.alpha": 4},
        {"tools.use": "algebra"},
        {"reward": "answer", "env": env_that(lambda task: Turn())},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_setting_with_no_effect_says_so(keys, capsys):
    run_with("run", keys | {"steps": 1})
    notes = [line for line in capsys.readouterr().out.splitlines() if "has no effect" in line]
    assert len(notes) == 1 and notes[0].startswith(f"Note: {next(iter(keys))}=")


def test_a_local_copy_of_a_large_model_gets_its_settings(tmp_path):
    from transformers import Qwen3Config

    Qwen3Config(hidden_size=2560, intermediate_size=9728, num_hidden_layers=36).save_pretrained(
        tmp_path
    )
    local, named = (load_config("calculator", {"model": m}) for m in (tmp_path, "Qwen/Qwen3-4B"))
    assert local.model_copy(update={"model": named.model}) == named and not local.warm_start


@pytest.mark.parametrize(
    ("recipe", "keys", "lr"),
    [
        ("rlvr", {"lora.rank": 8}, 1e-3),
        ("rlvr", {"lora.rank": 8, "model": "Qwen/Qwen3-4B"}, 5e-5),
        ("rlvr", {"lora.rank": 8, "optim.lr": 1e-6}, 1e-6),
        ("sft", {"lora.rank": 8, "model": "Qwen/Qwen3-4B"}, 5e-4),
        ("function-calling", {"data.train": "a.jsonl"}, 1e-5),
        ("function-calling", {"data.train": "a.jsonl", "lora.rank": 0}, 1e-6),
    ],
)
def test_the_rate_suits_the_weights_that_learn(recipe, keys, lr):
    assert load_config(recipe, keys).optim.lr == lr


@pytest.mark.parametrize(
    ("keys", "rates"), [({}, (1e-5, 1e-6)), ({"lora.rank": 8}, (4e-4, 1e-5))], ids=["all", "lora"]
)
def test_a_real_model_gets_gentle_rates_after_a_warm_start(keys, rates):
    config = load_config("rlvr", keys | {"model": "Qwen/Qwen3-4B", "warm_start.steps": 4})
    assert (config.warm_start.lr, config.optim.lr, config.optim.warmup) == (*rates, 2)
    assert load_config("rlvr", keys).optim.warmup == 0
