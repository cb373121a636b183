"""The paper's objective, written as one function, agrees with the trainer."""

import copy

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from agentrl_lab.algos.grpo import grpo_diagnostics, grpo_loss
from agentrl_lab.course.expect_updates import Recorder
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.minimal.dpo import written_log_probs
from agentrl_lab.minimal.sft import pad_rows
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer


def test_the_objective_has_the_trainers_gradient():
    """Over two updates, with the policy, the old policy and the reference all different."""
    keys = {"algo.reduction": "sequence_mean", "algo.kl_coef": 0.5, "algo.epochs": 2}
    torch.manual_seed(0)
    config = load_config("rlvr", keys | {"eval.limit": 3, "optim.max_grad_norm": 1e9})
    trainer = build_trainer(config)
    reference = copy.deepcopy(trainer.policy.model)
    with torch.no_grad():
        for weight in trainer.policy.model.parameters():
            weight.add_(0.002 * torch.randn_like(weight))
    model = copy.deepcopy(trainer.policy.model)

    rewards = torch.tensor([[1.0, 0, 0, 0], [0, 0.5, 1, 1], [1, 1, 1, 1]])
    tasks = [task for task in trainer.evaluator.tasks for _ in range(4)]
    episodes = trainer.rollouts.play(trainer.policy, tasks, Sampling(56))
    for episode, reward in zip(episodes, rewards.flatten().tolist(), strict=True):
        episode.rewards[-1] = reward
    trainer.optimizer = theirs = Recorder(trainer.policy.model, lr=0.02)
    metrics = trainer.learn([episodes[:4], episodes[4:8], episodes[8:]])
    assert len(theirs.steps) == 2

    seats = [episode.seats["assistant"] for episode in episodes]
    ids, attention, mask = pad_rows([(seat.tokens, seat.actions) for seat in seats])
    assert len(mask.sum(dim=1).unique()) > 1  # or the two reductions would agree
    with torch.no_grad():
        fixed = [written_log_probs(each, ids, attention, mask) for each in (model, reference)]
    ours = Recorder(model, lr=0.02)
    for _, want in theirs.steps:
        new = written_log_probs(model, ids, attention, mask)
        ours.zero_grad()
        grpo_loss(rewards, new, *fixed, mask, 0.2, 0.5).backward()
        got = parameters_to_vector(weight.grad for weight in model.parameters())
        assert (got - want).norm() < 1e-3 * want.norm()
        ours.step()

    figures = grpo_diagnostics(rewards, new, *fixed, mask, 0.2)
    assert figures["clipped_tokens"] > 0 and figures["token_kl"] > 0
    assert figures["idle_groups"] == pytest.approx(metrics["idle_groups"])


def test_the_lessons_worked_example():
    new = torch.tensor([[0.52, 0.88, 1], [0.14, 0.8, 1], [0.13, 0.5, 1], [0.09, 0.5, 0.8]])
    old = torch.tensor([[0.4, 0.8, 1], [0.2, 0.8, 1], [0.1, 0.5, 1], [0.1, 0.5, 0.8]])
    reference = torch.tensor([[0.26, 0.88, 1], [0.28, 0.8, 1], [0.13, 0.5, 1], [0.09, 0.5, 0.8]])
    log_probs, rewards = new.log().requires_grad_(), torch.tensor([[1.0, 0, 0, 0]])
    loss = grpo_loss(rewards, log_probs, old.log(), reference.log(), new < 1, 0.2, 0.04)
    loss.backward()
    assert loss.item() == pytest.approx(-0.0517, abs=1e-4)
    want = [0.0025, -0.2063, 0, -0.005, 0.0625, 0, 0.0813, 0.0625, 0, 0.0375, 0.0417, 0.0417]
    assert log_probs.grad.flatten().tolist() == pytest.approx(want, abs=1e-4)
