from transformers import Qwen3Config

from agentrl_lab.train import memory
from agentrl_lab.train.resolve import load_config

GB = 10**9


def test_the_fit_check_counts_the_kv_cache(said, tmp_path, monkeypatch):
    shape = {"hidden_size": 2560, "num_hidden_layers": 36, "intermediate_size": 9728}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    Qwen3Config(**shape, **heads, tie_word_embeddings=True).save_pretrained(tmp_path)
    keys = {"model": tmp_path, "lora.rank": 8, "precision": "bfloat16", "rollout.prompts": 32}
    monkeypatch.setattr(memory, "device_bytes", lambda device: 24 * GB)
    monkeypatch.setattr("agentrl_lab.lm.memory.device_bytes", lambda device: 24 * GB)
    memory.check_fits(load_config("rlvr", keys))
    assert "19.3 GB" in said[0] and "rollout.batch_size=52" in said[0]
    memory.check_fits(load_config("rlvr", keys | {"rollout.batch_size": 52}))
    assert len(said) == 1
