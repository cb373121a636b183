import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from agentrl_lab.errors import UserError
from agentrl_lab.lm import lora
from agentrl_lab.lm.loading import TINY, load_policy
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


def with_adapters(name, rank):
    policy = load_policy(str(name))
    policy.add_lora(rank)
    for part, weight in policy.model.named_parameters():
        if "lora_B" in part:
            torch.nn.init.normal_(weight, std=0.02)
    return policy


def logits(model):
    return model(torch.arange(10, 30)[None]).logits.detach()


@pytest.mark.parametrize("start", ["first", "first/adapter"])
def test_adapters_on_adapters_are_saved_as_one_for_the_first_model(tmp_path, start):
    from peft import PeftModel

    with_adapters("tiny", 2).save(tmp_path / "first")
    (second := with_adapters(tmp_path / start, 3)).save(tmp_path / "second")
    shutil.rmtree(tmp_path / "first")
    config = json.loads((tmp_path / "second/adapter/adapter_config.json").read_bytes())
    assert (config["base_model_name_or_path"], config["r"]) == (str(TINY), 5)
    by_peft = PeftModel.from_pretrained(load_policy("tiny").model, tmp_path / "second/adapter")
    for model in by_peft, load_policy(str(tmp_path / "second/adapter")).model:
        assert torch.allclose(logits(model), logits(second.model), atol=1e-3)


def test_an_adapter_whose_base_is_gone_says_so(tmp_path):
    config = {"base_model_name_or_path": str(tmp_path / "gone")}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config), encoding="utf-8")
    with pytest.raises(UserError, match=r"is an adapter.*No such model folder"):
        load_policy(str(tmp_path))


def test_merged_weights_keep_their_published_names(tmp_path):
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 4096}
    config = transformers.MixtralConfig(**sizes, num_attention_heads=2, num_key_value_heads=2)
    transformers.MixtralForCausalLM(config).save_pretrained(tmp_path / "source")
    load_policy("tiny").chat.tokenizer.save_pretrained(tmp_path / "source")
    (policy := with_adapters(tmp_path / "source", 2)).save(tmp_path / "saved")
    source, saved = (load_file(tmp_path / f"{n}/model.safetensors") for n in ("source", "saved"))
    assert source.keys() == saved.keys()
    reloaded = load_policy(str(tmp_path / "saved"))
    assert torch.allclose(logits(reloaded.model), logits(policy.model), atol=1e-4)
