import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.backends.openrlhf.adapter import Exported
from agentrl_lab.backends.openrlhf.flags import EXPRESSED, REASONS
from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Completion
from agentrl_lab.rewards import register_reward
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rollout.masks import action_spans
from agentrl_lab.tools import ToolCall
from agentrl_lab.train.exports import export, export_verl
from agentrl_lab.utils.settings import known_keys
from tests.backends.launching import exported_tasks, flag_words, launched


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("rlvr device=cpu optim.name=muon", ["device=cpu", "optim.name"]),
        ("rlvr algo.kl_coef=0.1 algo.kl_target=3", ["Set algo.kl_target=null"]),
        ("rlvr algo.reduction=sequence_mean", ["--version 0.11.2"]),
        ("rlvr precision=float32", ["Set precision=bfloat16"]),
        ("rlvr algo.minibatches=7", ["algo.minibatches=7"]),
        ("rlvr --profile cluster --nodes 3", ["among 24 training GPUs"]),
        ("rlvr --profile async --gpus 1", ["at least 2 GPUs"]),
        ("rlvr --nodes 2", ["--profile cluster"]),
        ("rlvr reward=answer+tiny-reward", ["only by itself"]),
        ("rlvr reward=tiny-reward", ["share the policy's tokenizer"]),
        ("rlvr reward=missing.py", ["No such file"]),
        ("calculator algo.unit=turn algo.credit=turn", ["algo.unit=turn", "algo.credit=turn"]),
        ("calculator warm_start.steps=5", ["Set warm_start.steps=0"]),
        ("werewolf-village", ["several seats"]),
        ("dpo", ["trainer=dpo"]),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(cli, tmp_path, words, named):
    code, output = cli("export", "openrlhf", *words.split(), "--out", tmp_path / "out")
    assert code == 2
    assert all(name in output for name in named), output
    assert not any(tmp_path.iterdir())


def test_a_lora_rate_is_never_exported_for_all_weights(tmp_path):
    keys = "recipe: rlvr\nmodel: Qwen/Qwen3-0.6B\nlora: {rank: 8}\noptim: {lr: 1.0e-4}\n"
    (file := tmp_path / "lora.yaml").write_text(keys, encoding="utf-8")

    def settings(exporter, overrides, name):
        out = exporter(file, overrides, out=tmp_path / str(len(list(tmp_path.iterdir()))))
        manifest = json.loads((out / name).read_bytes())
        return manifest.get("flags") or manifest["overrides"]

    for overrides in {}, {"lora.rank": 0}, {"rollout.batch_size": 4}:
        assert settings(export, overrides, "openrlhf.json")["actor.adam.lr"] == 1e-6
    chosen = {"lora.rank": 0, "optim.lr": 3e-6}
    assert settings(export, chosen, "openrlhf.json")["actor.adam.lr"] == 3e-6
    names = "actor_rollout_ref.model.lora_rank", "actor_rollout_ref.actor.optim.lr"
    for overrides, expected in ({}, [8, 1e-4]), ({"lora.rank": 0}, [None, 1e-6]):
        assert [*map(settings(export_verl, overrides, "verl.json").get, names)] == expected


def test_an_agent_is_exported_with_prefix_caching(tmp_path):
    agent = Path(__file__).parents[2] / "examples/agents/openai_agent.py"
    out = export("calculator", {"model": "tiny", "agent": agent}, out=tmp_path / "out")
    assert "--vllm.enable_prefix_caching" in (out / "run.sh").read_text(encoding="utf-8")
    exported = Exported(out)
    collector = exported.collector(None, 2048)
    label = json.loads((out / "train.jsonl").read_text(encoding="utf-8").splitlines()[0])["label"]
    texts = [str(ToolCall("calculator", {"expression": "1+1"})), json.loads(label)["ground_truth"]]

    async def generate(ids, stop_ids):
        tokens = collector.chat.tokenizer.encode(texts.pop(0), add_special_tokens=False)
        return Completion([*tokens, collector.chat.end_of_turn], [0.0] * (len(tokens) + 1), True)

    episode = asyncio.run(exported.play(label, collector, generate))
    assert episode.rewards == [0, 1] and len(episode.trajectories) == 1


def test_the_lists_of_settings_name_only_real_ones():
    assert EXPRESSED | set(REASONS) <= set(dict(known_keys(RLConfig)))


def test_a_function_that_lives_in_this_process_is_refused(tmp_path):
    @register_reward
    def only_here(attempt):
        return 0.0

    with pytest.raises(UserError, match="Put it in a file"):
        export("rlvr", {"reward": "only_here"}, out=tmp_path / "out")


@pytest.mark.skipif(sys.platform == "win32", reason="no file there can have such a name")
def test_odd_characters_reach_the_command_as_they_are(tmp_path, bare_gpt2):
    model = shutil.copytree(bare_gpt2, tmp_path / 'it\'s $(touch hit) `x` "模型";\n*')
    keys = {"model": model, "rollout.max_new_tokens": 8}
    folder = export("rlvr", keys, out=tmp_path / "a b,c@d", profile="cluster")
    words = launched(folder, "--train.seed", "7")
    assert words[:2] == ["job", "submit"]
    assert words[words.index("--actor.model_name_or_path") + 1] == str(model)
    assert words[words.index("--ckpt.output_dir") + 1] == "out put/model"
    assert words[-2:] == ["--train.seed", "7"]
    assert "--train.agent_func_path" in words  # since this model has no chat template
    assert not list(tmp_path.rglob("hit"))


def test_neither_an_export_nor_its_output_is_overwritten(tmp_path):
    folder = export("rlvr", out=tmp_path / "out")
    assert "Qwen/Qwen3-4B" in flag_words(folder)
    with pytest.raises(UserError, match="already in use"):
        export("rlvr", out=folder)
    (folder / "out put").mkdir()
    with pytest.raises(AssertionError, match="is in use"):
        launched(folder)
    assert launched(folder, "--ckpt.load_enable")[-1] == "--ckpt.load_enable"


def test_a_short_file_is_repeated_to_make_the_steps(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nq1,007\nq2,1/2\nq3,3\n", encoding="utf-8")
    keys = {"data.train": tmp_path / "a.csv", "data.eval": "sums", "steps": 5, "rollout.prompts": 2}
    tasks = exported_tasks(export("rlvr", keys, out=tmp_path / "out"), 99)
    assert len(tasks) == 10
    assert {task.ground_truth for task in tasks} == {"007", "1/2", "3"}


def test_a_moved_export_still_scores_with_the_users_file(tmp_path, tiny):
    (tmp_path / "mine.py").write_text(
        "def reward(a):\n    return len(a.response)", encoding="utf-8"
    )
    keys = {"model": "tiny", "reward": f"answer-0.25*{tmp_path / 'mine.py'}"}
    folder = export("rlvr", keys, out=tmp_path / "out").rename(tmp_path / "moved")
    (tmp_path / "mine.py").unlink()
    row = json.loads((folder / "train.jsonl").read_text(encoding="utf-8").splitlines()[0])
    prompt = tiny.chat.text(tiny.chat.prompt(row["prompt"]), show_control=True)
    reply = f"#### {json.loads(row['label'])['ground_truth']}"
    result = Exported(folder).reward_func([f"{prompt}{reply}<|im_end|>"], [prompt], [row["label"]])
    assert result["rewards"].tolist() == [1 - 0.25 * len(reply)]


def test_nothing_is_installed_without_agreement(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "run", None)
    export("rlvr", {"model": "tiny"}, out="small")
    code, output = cli("openrlhf-cpu", "small", "--out", "run")
    assert (code, "third party" in output, "--yes" in output) == (2, True, True)
    assert [path.name for path in tmp_path.iterdir()] == ["small"]
    export("rlvr", out="large")
    assert "model=tiny" in cli("openrlhf-cpu", "large", "--out", "run")[1]


@given(st.lists(st.booleans(), max_size=30))
def test_spans_give_the_mask_back(actions):
    spans = action_spans(actions)
    assert [any(a <= i < b for a, b in spans) for i in range(len(actions))] == actions
    assert all(one[1] < two[0] for one, two in zip(spans, spans[1:], strict=False))  # noqa: RUF007
