import json

import pytest

from agentrl_lab.lm import loading
from agentrl_lab.lm.precision import set_precision
from agentrl_lab.train import builder, evaluate
from agentrl_lab.train.resolve import load_config
from tests.fake_cuda import FakeCuda


@pytest.mark.parametrize(
    ("model", "keys", "limit"),
    [
        ("Qwen/Qwen3-0.6B", {}, 2048),
        ("Qwen/Qwen3-0.6B", {"template_args.enable_thinking": "false"}, 160),
        ("Qwen/Qwen3-8B", {"rollout.max_new_tokens": 99}, 99),
        ("meta-llama/Llama-3.2-3B-Instruct", {}, 2048),
        ("Qwen/Qwen2.5-0.5B-Instruct", {}, 160),
    ],
)
def test_limits_follow_the_model(model, keys, limit):
    config = load_config("rlvr", {"model": model} | keys)
    prompts = 32 if "-8B" in model or "-3B" in model else 2
    assert (config.rollout.max_new_tokens, config.rollout.prompts) == (limit, prompts)


def test_a_folder_whose_template_thinks_gets_long_replies_or_a_warning(said, tmp_path, tiny):
    tiny.save(tmp_path)
    settings = json.loads((tmp_path / "config.json").read_text(encoding="utf-8"))
    del settings["agentrl_lab_tiny"]
    (tmp_path / "config.json").write_text(json.dumps(settings), encoding="utf-8")
    assert load_config("rlvr", {"model": tmp_path}).rollout.max_new_tokens == 160
    with (tmp_path / "chat_template.jinja").open("a", encoding="utf-8") as template:
        template.write("{{ '<think>' if add_generation_prompt }}")
    assert load_config("rlvr", {"model": tmp_path}).rollout.max_new_tokens == 2048
    evaluate(tmp_path, {"rollout.max_new_tokens": 20, "eval.limit": 1})
    assert "may cut that short" in said[0]


@pytest.mark.parametrize(("gpus", "precision"), [(0, "float32"), (1, "bfloat16")])
def test_rays_cpu_workers_do_not_inherit_a_gpus_precision(monkeypatch, gpus, precision):
    monkeypatch.setattr(builder, "RayEngine", lambda engine, settings: engine)
    config = load_config("rlvr", {"rollout.engine": "ray", "ray.gpus": gpus})
    policy = loading.load_policy("tiny", "cpu")
    set_precision(policy.model, "bfloat16")
    with FakeCuda():
        policy.model.to("cuda")
        assert builder._replica(config, policy).precision == precision
