"""Loading runs no code that came with a file, and says what to do when a model cannot be had."""

import errno
import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import transformers
import yaml
from huggingface_hub import errors as hub

from agentrl_lab.data import read_rows
from agentrl_lab.errors import UserError
from agentrl_lab.lm import memory
from agentrl_lab.lm.loading import load_policy, locate
from agentrl_lab.train import train
from agentrl_lab.train.memory import least_bytes
from agentrl_lab.train.resolve import load_config

CODE = "open('ran', 'w').close()"
CPU = torch.device("cpu")


class Payload:
    def __reduce__(self):
        return exec, (CODE,)


@pytest.fixture(autouse=True)
def nothing_runs(stored, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("used the network"))
    yield
    assert not Path("ran").exists()


def edit_json(path, **changes):
    merged = json.loads(Path(path).read_bytes()) | changes
    Path(path).write_text(json.dumps(merged), encoding="utf-8")


def test_the_payload_would_be_noticed():
    pickle.loads(pickle.dumps(Payload()))
    Path("ran").unlink()


def test_a_pickle_in_a_checkpoint(stored):
    path = stored / "checkpoints" / "step_000004.pt"
    torch.save(torch.load(path) | {"code": Payload()}, path)
    with pytest.raises(UserError, match="is not a checkpoint"):
        train(stored / "config.yaml", {"steps": 5}, out=stored, resume=True)


def test_a_pickle_in_a_models_weights():
    Path("start/model.safetensors").unlink()
    torch.save({"weight": Payload()}, "start/pytorch_model.bin")
    with pytest.raises(UserError, match="holds code, which is never run"):
        load_policy("start")


def test_a_python_tag_in_a_config(stored, cli):
    text = f'trainer: !!python/object/apply:exec ["{CODE}"]'
    (stored / "config.yaml").write_text(text, encoding="utf-8")
    for words in ["doctor", stored], ["train", stored / "config.yaml", "--out", "new"]:
        code, output = cli(*words)
        assert code == 2 and "not valid YAML" in output


def test_code_in_a_data_cell():
    Path("a.csv").write_text(f'question,history\nq,"[{CODE}]"\n', encoding="utf-8")
    assert CODE in read_rows("a.csv", "prompts")[0].history[0]["content"]


def test_a_model_that_asks_for_its_own_code():
    Path("start/custom_generate").mkdir()
    for name in ("own.py", "custom_generate/generate.py"):
        Path("start", name).write_text(CODE, encoding="utf-8")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_json("start/config.json", auto_map=classes)
    edit_json("start/tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Words", None]})
    assert type(load_policy("start").model).__name__ == "Qwen3ForCausalLM"
    edit_json("start/config.json", model_type="own")
    with pytest.raises(UserError, match="code of its own, which is never run"):
        load_policy("start")


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation_internal"])
def test_a_model_that_asks_for_a_kernel_from_the_hub(monkeypatch, key):
    fetch = Mock(side_effect=AssertionError("fetched"))
    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", fetch)
    edit_json("start/config.json", **{key: "kernels-community/flash-attn2"})
    assert load_policy("start").model.config._attn_implementation == "sdpa"
    fetch.assert_not_called()


def test_reading_a_run_never_runs_the_files_that_it_names(stored, cli):
    Path("own.py").write_text(CODE, encoding="utf-8")
    config = yaml.safe_load((stored / "config.yaml").read_bytes())
    config["reward"] = config["env"] = config["tools"]["use"] = "own.py"
    config["data"]["convert"] = config["eval"]["judge"] = "own.py"
    (stored / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    assert [cli(command, stored)[0] for command in ("report", "rollouts", "doctor")] == [0, 0, 0]
    assert not Path("ran").exists()
    cli("eval", stored)
    Path("ran").unlink()  # as the docs warn, this one does


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (hub.GatedRepoError("401", response=Mock(headers={})), "Accept its terms"),
        (hub.RepositoryNotFoundError("404", response=Mock(headers={})), "Check the spelling"),
        (hub.HfHubHTTPError("503", response=Mock(headers={})), "HF_ENDPOINT"),
        (hub.LocalEntryNotFoundError("offline"), "hf download owner/model --local-dir"),
        (OSError(errno.ENOSPC, "full"), "HF_HOME"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_failed_download_says_what_to_do(monkeypatch, cli, error, advice):
    api = Mock(resolve_revision=Mock(return_value="main"))
    monkeypatch.setattr("transformers.utils.hub.hf_api", lambda: api)
    for name in ("hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(f"transformers.utils.hub.{name}", Mock(side_effect=error))
    code, output = cli("train", "rlvr", "model=owner/model", "--out", "new")
    assert code == 2 and advice in output
    assert not Path("new").exists()


def test_a_model_that_cannot_fit_is_refused_from_its_config_alone(monkeypatch, cli):
    transformers.LlamaConfig().save_pretrained("seven")  # 6.74 billion parameters, and no weights
    monkeypatch.setattr(memory, "device_bytes", lambda device: 16 * 10**9)
    code, output = cli("train", "sft", "model=seven", "device=cpu", "--out", "new")
    assert code == 2 and not Path("new").exists()
    assert "needs at least 107.8 GB of memory, and device=cpu has 16.0 GB" in output
    assert "With lora.rank=8 precision=bfloat16 it needs 13.5 GB" in output
    with pytest.raises(UserError, match=r"at least 27\.0 GB.*smaller model"):
        load_policy("seven", "cpu")


@pytest.mark.parametrize(
    ("recipe", "keys", "bytes_each"),
    [
        ("sft", {}, 16),
        ("sft", {"optim.name": "muon"}, 12),
        ("sft", {"optim.freeze": "weight"}, 4),
        ("dpo", {}, 20),
        ("dpo", {"lora.rank": 8}, 4),
        ("dpo", {"lora.rank": 8, "precision": "bfloat16"}, 2),
        ("rlvr", {}, 16),
        ("rlhf-ppo", {"reward": "./start"}, 16 + 4 + 4 + 16),
    ],
)
def test_the_estimate_follows_the_docs(recipe, keys, bytes_each):
    needed = least_bytes(load_config(recipe, keys | {"model": "start"}), CPU)
    parameters = load_policy("start").model.num_parameters()
    assert needed / parameters == pytest.approx(bytes_each, rel=0.03)


def test_a_containers_limit_counts(monkeypatch):
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", ("none", "free", "limited"))
    monkeypatch.setattr("psutil.swap_memory", lambda: Mock(total=1))
    Path("free").write_text("max\n", encoding="utf-8")
    Path("limited").write_text("1000\n", encoding="utf-8")
    assert memory.device_bytes(CPU) == 1001


def test_a_folder_as_modelscope_downloads_it(tiny):
    shutil.copytree(locate("tiny"), folder := Path("模型/owner/Tiny2___5"))
    (folder / "._____temp").mkdir()
    (folder / "configuration.json").write_text('{"framework": "pytorch"}', encoding="utf-8")
    for name in (".msc", ".mdl", ".mv"):
        (folder / name).write_bytes(pickle.dumps([]))
    run = train("rlvr", {"model": str(folder), "steps": 1, "eval.limit": 2}, out="new")
    assert load_policy(str(run.path), "cpu").chat.plain("7+8") == tiny.chat.plain("7+8")
