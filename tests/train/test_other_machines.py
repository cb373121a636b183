"""What only other hardware would meet, on stand-ins for it."""

import json
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from transformers import Qwen3Config

from agentrl_lab.base import merging
from agentrl_lab.base.tuning import Tuning, load_starting_policy
from agentrl_lab.course import hosted
from agentrl_lab.lm import loading
from agentrl_lab.lm.precision import has_fast_bfloat16, set_precision
from agentrl_lab.lm.weights import snapshot
from agentrl_lab.rl import sampler
from agentrl_lab.rollout.engines import vllm_worker
from agentrl_lab.train import memory
from agentrl_lab.train.resolve import load_config
from tests.fake_cuda import FakeCuda

GB = 10**9


def test_lora_in_bfloat16_is_saved_in_float32_without_converting_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "SHARD_SIZE", "500KB")
    config = load_config("sft", {"lora.rank": 2, "precision": "bfloat16"})
    policy = load_starting_policy(config)
    tuning = Tuning(policy, config, keep_reference=False)
    for name, weight in policy.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=1e-4)  # too little for bfloat16 to hold
    expected = snapshot(policy.model)
    tuning.save(tmp_path)
    assert {weight.dtype for weight in policy.model.parameters()} == {torch.bfloat16}
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    saved = type(policy.model).from_pretrained(tmp_path)
    for name, weight in saved.named_parameters():
        assert weight.dtype == torch.float32 and torch.equal(weight, expected[name].float())


def test_the_fit_check_counts_the_kv_cache(tmp_path, monkeypatch):
    shape = {"hidden_size": 2560, "num_hidden_layers": 36, "intermediate_size": 9728}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    Qwen3Config(**shape, **heads, tie_word_embeddings=True).save_pretrained(tmp_path)
    keys = {"model": tmp_path, "lora.rank": 8, "precision": "bfloat16", "rollout.prompts": 32}
    monkeypatch.setattr(memory, "device_bytes", lambda device: 24 * GB)
    monkeypatch.setattr("agentrl_lab.lm.fitting.device_bytes", lambda device: 24 * GB)
    memory.check_fits(load_config("rlvr", keys), (said := []).append)
    assert "19.3 GB" in said[0] and "rollout.batch_size=52" in said[0]
    memory.check_fits(load_config("rlvr", keys | {"rollout.batch_size": 52}), said.append)
    assert len(said) == 1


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
    assert (config.rollout.max_new_tokens, config.rollout.prompts) == (limit, 2)


def test_a_folder_whose_template_thinks_gets_long_replies_or_a_warning(tmp_path, tiny):
    tiny.save(tmp_path)
    settings = json.loads((tmp_path / "config.json").read_text(encoding="utf-8"))
    del settings["agentrl_lab_tiny"]
    (tmp_path / "config.json").write_text(json.dumps(settings), encoding="utf-8")
    assert load_config("rlvr", {"model": tmp_path}).rollout.max_new_tokens == 160
    with (tmp_path / "chat_template.jinja").open("a", encoding="utf-8") as template:
        template.write("{{ '<think>' if add_generation_prompt }}")
    assert load_config("rlvr", {"model": tmp_path}).rollout.max_new_tokens == 2048
    config = load_config("rlvr", {"model": tmp_path, "rollout.max_new_tokens": 20})
    sampler.new_collector(config, load_starting_policy(config), print, (said := []).append)
    assert "may cut that short" in said[0]


def test_a_card_that_torch_cannot_use_gives_way_to_the_cpu(monkeypatch, capsys):
    # This build has no kernel for the card. Here it has none for any.
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch, "ones", MagicMock(side_effect=RuntimeError("no kernel image")))
    loading._works.cache_clear()
    assert [loading.choose_device().type for _ in range(2)] == ["cpu", "cpu"]
    loading._works.cache_clear()
    assert capsys.readouterr().err.count("no kernel image") == 1


@pytest.mark.parametrize(("gpus", "precision"), [(0, "float32"), (1, "bfloat16")])
def test_rays_cpu_workers_do_not_inherit_a_gpus_precision(monkeypatch, gpus, precision):
    monkeypatch.setattr(sampler, "RayEngine", lambda blueprint, settings: blueprint)
    config = load_config("rlvr", {"rollout.engine": "ray", "ray.gpus": gpus})
    policy = loading.load_policy("tiny", "cpu")
    set_precision(policy.model, "bfloat16")
    with FakeCuda():
        policy.model.to("cuda")
        assert sampler._new_replica(config, policy).precision == precision


@pytest.mark.parametrize(("card", "share"), [(80, 0.3), (24, 0.47)])
def test_vllms_share_holds_the_weights(monkeypatch, card, share):
    platform = SimpleNamespace(is_cpu=lambda: False, get_device_total_memory=lambda: card * GB)
    monkeypatch.setitem(sys.modules, "vllm", vllm := MagicMock())
    monkeypatch.setitem(sys.modules, "vllm.platforms", SimpleNamespace(current_platform=platform))
    vllm_worker.start({"model": "m"}, 0.3, 8 * GB)
    assert vllm.LLM.call_args.kwargs["gpu_memory_utilization"] == pytest.approx(share, abs=0.01)


def test_a_torch_that_cannot_list_the_cpus_instructions(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    assert not has_fast_bfloat16(torch.device("cpu"))


@pytest.mark.parametrize("host_torch", ["2.9.1+cu126", "2.5.0"])
def test_a_hosted_service_keeps_its_torch_and_its_kernel(monkeypatch, host_torch):
    host, commands = {"torch": host_torch, "ipykernel": "6.17.1", "numpy": "1.26.4"}, []
    monkeypatch.setattr(hosted, "_installed", lambda name: host.get(name, ""))
    monkeypatch.setattr(hosted, "_pip", lambda *words: commands.append(words))
    hosted.install()
    install, *removals = commands
    assert "ipykernel==6.17.1" in install and "numpy==1.26.4" not in install
    assert not any(word.startswith("jupyterlab") for word in install)
    is_kept = f"torch=={host_torch}" in install
    assert is_kept == (host_torch != "2.5.0")
    assert ["torchvision" in words for words in removals] == ([] if is_kept else [True])
