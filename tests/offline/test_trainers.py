"""SFT, reward models and DPO, on a Qwen3 with a chat template and on a GPT-2 with none."""

import math

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from agentrl_lab.data import Conversation
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.model import load_reward_model
from agentrl_lab.train import evaluate, train
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

each_recipe = pytest.mark.parametrize("recipe", ["sft", "reward-model", "dpo"])
DISTILGPT2 = pytest.param("distilbert/distilgpt2", marks=pytest.mark.slow)
EXACT = {"precision": "float32"}  # `auto` may choose bfloat16, which rounds more than we allow here


@pytest.fixture(params=["tiny", "gpt2", DISTILGPT2])
def model(request, bare_gpt2):
    return bare_gpt2 if request.param == "gpt2" else request.param


@pytest.fixture
def build(model, own_files):
    def trainer(recipe, keys=None):
        keys = {"model": model, "data.train": own_files[recipe]} | EXACT | (keys or {})
        return build_trainer(load_config(recipe, keys))

    return trainer


@each_recipe
def test_accumulation_does_not_change_the_gradient(build, recipe):
    found = []
    for tokens in (1, 4096):
        trainer = build(recipe, {"optim.micro_batch_tokens": tokens})
        loss = trainer.means(trainer.examples[:8])["loss"]
        found.append((loss, torch.cat([p.grad.flatten() for p in trainer.network.parameters()])))
    (split_loss, split), (whole_loss, whole) = found
    assert split_loss == pytest.approx(whole_loss, abs=1e-4)
    assert (split - whole).norm() < 1e-3 * whole.norm()


def test_sft_learns_every_assistant_turn_and_its_end_and_nothing_else(build):
    trainer = build("sft")
    example, chat = (
        next(e for e in trainer.examples if len(e.row.messages) == 4),
        trainer.model.chat,
    )
    ids, written = torch.tensor(example.ids), torch.tensor(example.actions)
    end = chat.text([chat.end_of_turn], show_control=True)
    learned = chat.text(ids[written].tolist(), show_control=True)
    assert learned == f"Hello.{end}{example.row.messages[-1]['content']}{end}"
    theirs = trainer.network(ids, labels=ids.masked_fill(~written, -100)).loss.item()
    assert trainer.means([example])["loss"] == pytest.approx(theirs, abs=1e-4)


def test_an_opening_greeting_is_read_but_not_learned(build):
    trainer = build("sft")
    roles = ["assistant", "user", "assistant"]
    messages = [{"role": role, "content": f"turn {n}"} for n, role in enumerate(roles)]
    example = trainer.encode(Conversation(messages))
    ids, written = torch.tensor(example.ids), torch.tensor(example.actions)
    assert "turn 0" in trainer.model.chat.text(example.ids[0])
    assert trainer.model.chat.text(ids[written].tolist()) == "turn 2"
    with pytest.raises(UserError, match="nothing to learn"):
        trainer.encode(Conversation(messages[:2]))


def test_dpo_starts_at_a_tie_and_scores_only_the_last_reply(build):
    trainer = build("dpo", {"algo.sft_coef": 0})
    assert trainer.means(trainer.examples[:6])["loss"] == pytest.approx(math.log(2))
    example = next(e for e in trainer.examples if len(e.row.prompt) == 3)
    scored = torch.tensor(example.ids[0])[torch.tensor(example.actions[0])].tolist()
    assert trainer.model.chat.text(scored) == example.row.chosen


def test_long_rows_are_counted_and_never_cut(said, build):
    lengths = [example.length for example in build("sft").examples]
    limit = max(lengths) - 1
    kept = build("sft", {"max_length": limit}).examples
    assert [example.length for example in kept] == [n for n in lengths if n <= limit]
    assert f"Left out {len(lengths) - len(kept)} training rows" in " ".join(said)


def test_plain_transformers_gives_a_reward_models_scores(model, own_files, tmp_path):
    keys = {"model": model, "data.train": own_files["reward-model"], "steps": 1, "batch_size": 2}
    folder = train("reward-model", keys, out=tmp_path).path / "model"
    ours = load_reward_model(str(folder))
    chats = [
        [{"role": "user", "content": "Say cat."}, {"role": "assistant", "content": reply}]
        for reply in ("cat.", "cat cat cat.")
    ]
    theirs = AutoModelForSequenceClassification.from_pretrained(folder)
    alone = [theirs(torch.tensor([ours.chat.transcript(chat)])).logits.item() for chat in chats]
    assert ours.score(chats).tolist() == pytest.approx(alone, abs=1e-4)
    if (tokenizer := AutoTokenizer.from_pretrained(folder)).chat_template:
        assert tokenizer.apply_chat_template(chats[0])["input_ids"] == ours.chat.transcript(
            chats[0]
        )


@each_recipe
@pytest.mark.parametrize(
    "keys",
    [{}, {"lora.rank": 4}, {"precision": "bf16"}, {"lora.rank": 4, "precision": "bf16"}],
    ids=str,
)
def test_it_learns_and_saves_what_it_learned(bare_gpt2, own_files, recipe, keys, tmp_path):
    keys = keys | {"model": bare_gpt2, "data.train": own_files[recipe], "optim.lr": 0.01}
    run = train(recipe, keys | {"steps": 6, "batch_size": 4}, out=tmp_path)
    before, after = (run.summary[key]["loss"] for key in ("eval_before", "eval_after"))
    assert after < before - 0.01
    tolerance = 0.004 if "precision" in keys else 1e-4
    assert evaluate(run.path).figures["loss"] == pytest.approx(after, abs=tolerance, rel=tolerance)


def test_lora_leaves_the_model_alone_and_keeps_checkpoints_small(own_files, tiny, tmp_path):
    from peft import PeftModel

    keys = {"model": "tiny", "data.train": own_files["dpo"], "lora.rank": 2, "steps": 2}
    run = train("dpo", keys | {"batch_size": 2}, out=tmp_path)
    (checkpoint,) = (run.path / "checkpoints").iterdir()
    assert all("lora" in name for name in torch.load(checkpoint)["network"])
    ids = torch.tensor([[5, 6, 7]])
    merged = AutoModelForCausalLM.from_pretrained(run.path / "model")(ids).logits
    base = AutoModelForCausalLM.from_pretrained(tiny.model.name_or_path)
    adapted = PeftModel.from_pretrained(base, run.path / "model" / "adapter")(ids).logits
    assert torch.allclose(merged, adapted, atol=1e-4)
    assert not torch.allclose(merged, tiny.model(ids).logits, atol=1e-4)


@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        ("sft", {"optim.name": "muon"}),
        ("reward-model", {"lora.rank": 2}),
        ("dpo", {"algo.loss": "ipo"}),
        ("rlhf-ppo", {"rollout.prompts": 2, "algo.kl_target": 0.01, "algo.kl_rate": 2}),
        ("rlhf-ppo", {"rollout.prompts": 2, "lora.rank": 2, "precision": "bf16"}),
    ],
    ids=str,
)
def test_a_run_that_goes_on_ends_as_if_it_never_stopped(own_files, recipe, keys, tmp_path):
    keys = keys | {"optim.schedule": "constant", "eval.limit": 2}
    if recipe in own_files:
        keys |= {"data.train": own_files[recipe], "batch_size": 2}
    else:
        keys |= {"rollout.max_new_tokens": 6}
    whole = train(recipe, keys | {"steps": 2}, out=tmp_path / "whole")
    train(recipe, keys | {"steps": 1}, out=tmp_path / "parts")
    parts = train(recipe, keys | {"steps": 2}, out=tmp_path / "parts", resume=True)
    assert parts.metrics[-1] | {"seconds": 0} == whole.metrics[-1] | {"seconds": 0}
    ours, theirs = (load_file(run.path / "model" / "model.safetensors") for run in (parts, whole))
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)


@pytest.mark.parametrize("keys", [{}, {"lora.rank": 2}], ids=str)
def test_rlhf_with_a_reward_model_of_another_family(model, keys, tmp_path):
    keys = keys | EXACT | {"model": model, "steps": 2, "eval.limit": 2, "rollout.prompts": 2}
    run = train("rlhf-ppo", keys | {"rollout.max_new_tokens": 6}, out=tmp_path)
    assert run.metrics[0]["kl"] == pytest.approx(0, abs=1e-3)
    assert all(row["sampler_gap"] < 1e-3 < row["grad_norm"] for row in run.metrics)
