"""Our losses against those of TRL's trainers on the same rows."""

import pytest
import torch

from agentrl_lab.data import as_json
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

pytestmark = pytest.mark.bench


@pytest.fixture
def trl():
    return pytest.importorskip("trl", reason="install requirements/bench.txt")


def ours(recipe, keys=None):
    trainer = build_trainer(load_config(recipe, {"eval.limit": 2} | (keys or {})))
    return trainer, trainer.examples[:12]


def theirs(trl, kind, trainer, rows, tmp_path, settings=None, **more):
    from datasets import Dataset

    plain = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}
    peer = getattr(trl, f"{kind}Trainer")(
        model=trainer.network,
        args=getattr(trl, f"{kind}Config")(output_dir=str(tmp_path), **plain, **settings or {}),
        train_dataset=Dataset.from_list(rows),
        processing_class=trainer.model.chat.tokenizer,
        **more,
    )
    batch = peer.data_collator(list(peer.train_dataset))
    return peer.compute_loss(peer.model, batch)


def assert_equal(trainer, examples, peer_loss):
    """Both the loss and its gradient. Ours is accumulated over several micro-batches."""
    weights = list(trainer.network.parameters())
    loss = trainer.means(examples)["loss"]
    gradient = torch.cat([weight.grad.flatten() for weight in weights])
    peer = peer_loss()
    peer_gradient = torch.cat([part.flatten() for part in torch.autograd.grad(peer, weights)])
    assert loss == pytest.approx(peer.item(), abs=1e-5)
    assert (gradient - peer_gradient).norm() < 1e-3 * gradient.norm()


def test_sft(trl, tmp_path):
    trainer, examples = ours("sft")
    assert any(len(example.row.messages) > 2 for example in examples)
    # Given as ids: TRL needs a specially marked chat template to find several assistant turns.
    rows = [{"input_ids": e.ids[0], "completion_mask": [*map(int, e.actions[0])]} for e in examples]
    settings = {"completion_only_loss": True}
    assert_equal(trainer, examples, lambda: theirs(trl, "SFT", trainer, rows, tmp_path, settings))


def test_bradley_terry(trl, tmp_path):
    trainer, examples = ours("reward-model")
    rows = [dict(zip(("chosen", "rejected"), e.row.chats, strict=True)) for e in examples]
    assert_equal(trainer, examples, lambda: theirs(trl, "Reward", trainer, rows, tmp_path))


def test_dpo(trl, tmp_path):
    trainer, examples = ours("dpo", {"algo.beta": 0.1, "algo.sft_coef": 0})
    trainer.step()  # away from the reference, where every loss is ln 2
    chat = trainer.model.chat
    rows = [
        as_json(e.row) | {"prompt": chat.text(chat.prompt(e.row.prompt), show_control=True)}
        for e in examples
    ]
    reference = load_policy("tiny-sft").model
    assert_equal(
        trainer,
        examples,
        lambda: theirs(trl, "DPO", trainer, rows, tmp_path, {"beta": 0.1}, ref_model=reference),
    )


@pytest.mark.parametrize(
    ("keys", "settings"),
    [
        ({"algo.kl_correction": True}, {"use_bias_correction_kl": True}),
        ({"algo.kl_correction": False}, {"use_bias_correction_kl": False}),
        (
            {
                "algo.kl_correction": True,
                "algo.loss": "cispo",
                "algo.clip_low": 1,
                "algo.clip_high": 0.1,
            },
            {"use_bias_correction_kl": True, "loss_type": "cispo", "epsilon_high": 1.1},
        ),
    ],
    ids=["corrected KL", "plain KL", "CISPO"],
)
def test_the_rl_gradient(trl, tmp_path, keys, settings):
    from datasets import Dataset

    keys = keys | {
        "algo.kl_coef": 0.5,
        "algo.epochs": 2,
        "optim.max_grad_norm": 1e9,
        "eval.limit": 1,
    }
    trainer = build_trainer(load_config("rlvr", keys))
    model, weights = trainer.policy.model, list(trainer.network.parameters())

    def disturb():
        with torch.no_grad():
            for weight in weights:
                weight += 0.004 * torch.randn_like(weight)

    # Twice, so that the reference, the old policy and the new one all differ.
    disturb()
    episodes = trainer.rollouts.play(trainer.policy, trainer.evaluator.tasks * 4, Sampling(30))
    advantages = torch.tensor([1.0, -0.5, 0.25, -2.0])
    experience = trainer.make_experience(episodes, advantages)
    disturb()
    seen = []
    trainer.optimizer.step = lambda: seen.extend(weight.grad.flatten() for weight in weights)
    assert trainer.update(experience, torch.arange(4))["clipped"] > 0

    plain = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}
    settings = {"beta": 0.5, "loss_type": "dapo", "num_generations": 4} | plain | settings
    peer = trl.GRPOTrainer(
        model=model,
        args=trl.GRPOConfig(str(tmp_path), **settings),
        reward_funcs=lambda completions, **_: [0.0] * len(completions),
        train_dataset=Dataset.from_list([{"prompt": "?"}] * 8),
        processing_class=trainer.policy.chat.tokenizer,
    )
    peer.current_gradient_accumulation_steps = 1
    tokens = experience.rollouts.tokens
    start = int(tokens.actions[0].long().argmax())
    inputs = {
        "prompt_ids": tokens.ids[:, :start],
        "prompt_mask": tokens.attention[:, :start].long(),
        "completion_ids": tokens.ids[:, start:],
        "completion_mask": tokens.actions[:, start:].long(),
        "advantages": advantages,
        "old_per_token_logps": experience.old_log_probs[:, start:],
        "ref_per_token_logps": experience.reference_log_probs[:, start:],
        "num_items_in_batch": tokens.actions.sum(),
    }
    theirs = torch.autograd.grad(peer.compute_loss(model, inputs), weights)
    gradient = torch.cat(seen)
    assert (
        gradient - torch.cat([part.flatten() for part in theirs])
    ).norm() < 1e-3 * gradient.norm()


@pytest.mark.parametrize("temperature", [1.0, 0.7])
def test_distillation(trl, temperature):
    from trl.experimental.gkd import GKDTrainer
    from trl.trainer.distillation_trainer import _chunked_divergence_loss

    keys = {"eval.limit": 2, "rollout.temperature": temperature, "optim.max_grad_norm": 1e9}
    rl = build_trainer(load_config("distill", keys | {"optim.micro_batch_tokens": 100}))
    episodes = rl.rollouts.play(
        rl.policy, rl.rollouts.sources[""].tasks[:12], Sampling(12, temperature)
    )
    batch = RolloutBatch.of(episodes, rl.policy.model.device).tokens
    models, mask = (rl.policy.model, rl.teacher.policy.model), batch.actions[:, 1:]
    hidden = [m.model(batch.ids, batch.attention).last_hidden_state[:, :-1] for m in models]
    heads = [model.lm_head.weight for model in models]
    loss = _chunked_divergence_loss(*hidden, *heads, mask, beta=1.0, temperature=temperature)[0]
    logits, labels = [h @ w.T for h, w in zip(hidden, heads, strict=True)], mask.long() * 100 - 100
    gkd = GKDTrainer.generalized_jsd_loss(*logits, labels, beta=1.0, temperature=temperature)
    gradient = torch.autograd.grad(loss, list(models[0].parameters()))
    metrics = rl.learn([[episode] for episode in episodes])
    assert metrics["teacher_kl"] == pytest.approx(loss.item(), abs=1e-5) == gkd.item()
    norm = torch.cat([part.flatten() for part in gradient]).double().norm().item()
    assert metrics["grad_norm"] == pytest.approx(norm, rel=1e-4)
