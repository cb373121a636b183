import torch

from agentrl_lab.lm import lora
from agentrl_lab.lm.weights import snapshot
from agentrl_lab.train import builder
from agentrl_lab.train.resolve import load_config


def test_lora_in_bfloat16_is_saved_in_float32_without_converting_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(lora, "SHARD_SIZE", "500KB")
    config = load_config("sft", {"lora.rank": 2, "precision": "bfloat16"})
    policy = builder.starting_model(config)
    policy.add_lora(2)
    for name, weight in policy.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=1e-4)  # too little for bfloat16 to hold
    expected = snapshot(policy.model)
    policy.save(tmp_path)
    assert {w.dtype for w in policy.model.parameters() if not w.requires_grad} == {torch.bfloat16}
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    saved = type(policy.model).from_pretrained(tmp_path)
    for name, weight in saved.named_parameters():
        assert weight.dtype == torch.float32 and torch.equal(weight, expected[name].float())
