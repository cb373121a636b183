"""A whole run from objects, with no config."""

import functools
import re
import sys
from pathlib import Path

import pytest
import torch

from agentrl_lab.data import Task, read_rows
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.values import Critic
from agentrl_lab.offline import DPOTrainer, SFTTrainer
from agentrl_lab.rewards import answer
from agentrl_lab.rewards.model import load_reward_model
from agentrl_lab.rl import Advantages, ClippedLoss, KLPenalty, RLTrainer, Rollouts
from agentrl_lab.rollout.engines.local import LocalReplica
from agentrl_lab.rollout.engines.protocol import EngineConfig
from agentrl_lab.rollout.pipeline import Pipeline
from agentrl_lab.tasks.sums import sum_tasks
from agentrl_lab.train import train
from agentrl_lab.utils.seeds import derive_seed
from tests.practice import ROWS, letters

SMALL = {"tasks_per_step": 2, "group_size": 4, "max_new_tokens": 8, "temperature": 2.0}


def new_trainer(policy=None, rollouts=None, **options):
    policy = policy or load_policy("tiny", "cpu")
    options.setdefault("optimizer", torch.optim.Adam(policy.parameters(), 1e-4))
    torch.manual_seed(0)
    return RLTrainer(policy, rollouts or Rollouts(ROWS, rewards=[letters], **SMALL), **options)


@pytest.mark.usefixtures("no_charts")
def test_a_recipe_is_these_same_objects(tmp_path):
    run = train("rlvr", {"steps": 2, "eval.limit": 1}, out=tmp_path)
    rollouts = Rollouts(sum_tasks(4000, held_out=False), rewards=[answer], max_new_tokens=56)
    trainer = new_trainer(rollouts=rollouts, loss=ClippedLoss(0.2), micro_batch_tokens=2048)
    for row in run.metrics:
        torch.manual_seed(derive_seed(0, row["step"]))
        metrics = trainer.step()
        assert metrics == pytest.approx({name: row[name] for name in metrics}, abs=1e-4)
    assert trainer.steps_done == 2 and len(trainer.episodes) == 64


def test_a_users_loss_estimator_and_optimiser():
    def loss(log_probs, old_log_probs, advantages, mask):
        return -3 * advantages * log_probs

    def centred(rewards):
        return rewards - rewards.mean(dim=1, keepdim=True)

    policy = load_policy("tiny", "cpu")
    before = [weight.clone() for weight in policy.parameters()]
    groups = [{"params": policy.parameters()[:3]}, {"params": policy.parameters()[3:]}]
    own = new_trainer(
        policy, loss=loss, advantages=Advantages(centred), optimizer=torch.optim.SGD(groups, 1.0)
    ).step()
    stock = new_trainer(advantages=Advantages(centred)).step()
    assert (
        own["grad_norm"] == pytest.approx(3 * stock["grad_norm"], rel=1e-3) and own["grad_norm"] > 1
    )
    moved = torch.cat([(a - b).flatten() for a, b in zip(policy.parameters(), before, strict=True)])
    assert moved.norm().item() == pytest.approx(1, rel=1e-3)  # clipped as one gradient


def test_every_kind_of_reward_is_weighed_and_logged_alike(tiny):
    def trl(completions, **_):
        return [2.0] * len(completions)

    async def verl(data_source, solution_str, ground_truth, extra_info):
        return {"score": 3.0}

    def openrlhf(queries, prompts, labels):
        return {"rewards": [4.0 * queries[0].startswith(prompts[0])]}

    rewards = [lambda a: 1.0, lambda a: 5.0, trl, verl, openrlhf, load_reward_model("tiny-reward")]
    rollouts = Rollouts([], rewards=rewards, reward_weights=[1, 0, 10, 100, 1000, 0], **SMALL)
    figures = rollouts.evaluate(tiny, ROWS[:3])
    assert figures["reward"] == 4321
    assert (figures["reward/<lambda>-1"], figures["reward/trl"]) == (5, 2)
    assert figures["reward/RewardModel"] != 0


def test_ppo_with_a_critic_and_a_kl_penalty():
    critic = Critic.of(policy := load_policy("tiny", "cpu"))
    optimizer = torch.optim.Adam([*policy.parameters(), *critic.parameters()], 1e-3)
    trainer = new_trainer(policy, critic=critic, optimizer=optimizer, kl=KLPenalty(0.1, "reward"))
    first, second = trainer.step(), trainer.step()
    assert first["value_loss"] > 0 and abs(first["kl"]) < 1e-3 < abs(second["kl"])


def test_stale_samples_are_corrected_by_default():
    policy = load_policy("tiny", "cpu")
    pipeline = Pipeline(LocalReplica(EngineConfig.of(policy), policy.model.device), staleness=1)
    trainer = new_trainer(policy, Rollouts(ROWS, rewards=[letters], pipeline=pipeline, **SMALL))
    assert "masked" in trainer.step()
    trainer.close()


def test_training_goes_on_after_adapters_are_saved(tmp_path):
    (policy := load_policy("tiny", "cpu")).add_lora(2)
    trainer = new_trainer(policy, optimizer=torch.optim.Adam(policy.parameters(), 1e-2))
    ids, saved = torch.tensor([[5, 6, 7]]), []
    for name in "ab":
        trainer.step()
        policy.save(tmp_path / name)
        saved.append(load_policy(str(tmp_path / name), "cpu").model(ids).logits)
        torch.testing.assert_close(saved[-1], policy.model(ids).logits, atol=1e-3, rtol=0)
    assert not torch.allclose(*saved, atol=1e-2)


@pytest.mark.parametrize(("kind", "recipe"), [(SFTTrainer, "sft"), (DPOTrainer, "dpo")])
def test_the_offline_trainers_take_objects_too(own_files, kind, recipe):
    policy, rows = (
        load_policy("tiny", "cpu"),
        read_rows(own_files[recipe], recipe.replace("dpo", "preferences")),
    )
    trainer = kind(
        policy, rows, optimizer=torch.optim.Adam(policy.parameters(), 1e-4), batch_size=20
    )
    first, second = trainer.step(), trainer.step()
    assert second["loss"] < first["loss"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Rollouts({"train": ROWS}, rewards=[letters]), "choose one"),
        (lambda: Rollouts(ROWS), "Nothing would be paid"),
        (lambda: Rollouts(ROWS, rewards=["answer"]), "must be a function"),
        (lambda: Rollouts(ROWS, rewards=[letters], reward_weights=[1, 2]), "2 reward_weights"),
        (lambda: Rollouts(ROWS, rewards=[letters], temperature=0), "temperature must be above 0"),
        (lambda: new_trainer(rollouts=Rollouts([], rewards=[letters])).step(), "no tasks"),
        (lambda: new_trainer(rollouts=Rollouts(ROWS, None, [letters], group_size=1)), "at least 2"),
        (lambda: new_trainer(optimizer=torch.optim.Adam([torch.ones(1)])), "optimiser must have"),
        (lambda: new_trainer(loss=lambda *tensors: tensors[0].sum()).step(), "tensor of shape"),
        (lambda: new_trainer(loss=lambda *tensors: tensors[0] / 0).step(), "not finite"),
        (lambda: ClippedLoss(reduction="mean"), "token_mean"),
        (lambda: Advantages(credit="turns"), "'turn'"),
        (lambda: KLPenalty(0.1, "rewards"), "'reward'"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(UserError, match=cause):
        make()


def test_a_reward_reaches_its_gradient_through_the_files_that_the_docs_name():
    """A function is on the path if it is given, or returns, the reward or what became of it."""
    reward, package = 1234.5, Path(sys.modules["agentrl_lab"].__file__).parent
    marks, files = torch.tensor([reward, 1.5, -1.5]), set()

    def holds(value):
        if isinstance(value, dict | list | tuple):
            return any(map(holds, value.values() if isinstance(value, dict) else value))
        if isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel() < 10**3:
            return bool(((value.detach().reshape(-1, 1) - marks).abs() < 1e-6).any())
        return type(value) is float and value == reward

    def watch(frame, event, result):
        file = Path(frame.f_code.co_filename)
        if event == "return" and file.is_relative_to(package) and holds([result, frame.f_locals]):
            files.add(file.relative_to(package).as_posix())

    paid = functools.partial(next, iter([reward, 0, 0, 0]))
    options = SMALL | {"tasks_per_step": 1}
    trainer = new_trainer(
        rollouts=Rollouts([Task("1+1?", "")], None, [lambda a: paid()], **options)
    )
    sys.setprofile(watch)
    try:
        trainer.step()
    finally:
        sys.setprofile(None)
    page = (package.parent / "docs" / "developing.md").read_text(encoding="utf-8")
    section = page.partition("### From a reward to its gradient")[2].partition("\n### ")[0]
    assert len(re.findall(r"(?m)^\d\. \*\*`", section)) == 6
    assert files == set(re.findall(r"`([\w/]+\.py)`", section)) - {
        "algos/turns.py",
        "algos/tokens.py",
    }
