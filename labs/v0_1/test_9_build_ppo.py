"""Graded tests for the PPO build. Each takes one of your stages as its argument."""

import math

import torch
from torch import nn

from agentrl_lab.course.expect import expect, require
from agentrl_lab.course.expect_updates import Recorder, expect_short_run, expect_to_learn
from agentrl_lab.course.grading import Mistake, trains
from agentrl_lab.course.toy_envs import Corridor, constant_policy


def test_whole_episodes_are_collected(collect_steps):
    for truncates in (False, True):
        batch = collect_steps(env := Corridor(3, truncates), constant_policy(0.75), 4)
        short = {"You stopped within an episode. Play it to its end.": [1, 2, 3, 1]}
        expect(batch["reward"], [1, 2, 3] * 2, "4 steps or more, in episodes of 3", short)
        late = {"You kept the observation after each action as `observation`.": [[1], [2], [3]] * 2}
        expect(batch["observation"], [[0], [1], [2]] * 2, "`observation`", late)
        expect(batch["next_observation"], [[1], [2], [3]] * 2, "`next_observation`")
        expect(batch["action"], env.actions, "`action`")
        expect(batch["terminated"], [0, 0, not truncates] * 2, "`terminated`")
        expect(batch["truncated"], [0, 0, truncates] * 2, "`truncated`")
        chances = [0.75 if action else 0.25 for action in env.actions]
        mistakes = {
            "You kept a logit. Apply log_softmax.": [math.log(p) + 3 for p in chances],
            "You kept a probability. Keep its logarithm.": chances,
        }
        expect(batch["log_prob"], [math.log(p) for p in chances], "`log_prob`", mistakes)
        if batch["log_prob"].requires_grad:
            raise Mistake("The old log-probabilities carry a gradient. Use torch.no_grad().")
        kinds = {"reward": torch.float32, "action": torch.long}
        for name, kind in (kinds | dict.fromkeys(["terminated", "truncated"], torch.bool)).items():
            require(batch[name].dtype == kind, f"`{name}` must have the type {kind}.")


def test_actions_are_sampled(collect_steps):
    torch.manual_seed(0)
    collect_steps(env := Corridor(400), constant_policy(0.75), 400)
    require(len(env.actions) == 400, "One episode had the 400 steps. You played another.")
    greedy = {"You took the likeliest action. Sample it, or the policy never explores.": 1.0}
    expect(sum(env.actions) / 400, 0.75, "the share of an action of chance 0.75", greedy, atol=0.08)


def test_advantages_and_returns(add_advantages):
    critic = nn.Linear(1, 1, bias=False)
    nn.init.ones_(critic.weight)
    batch = {
        "observation": torch.tensor([[1.0], [2], [3], [4]]),
        "next_observation": torch.tensor([[2.0], [8], [4], [6]]),
        "reward": torch.tensor([1.0, 5, 3, 2]),
        "terminated": torch.tensor([False, True, False, False]),
        "truncated": torch.tensor([False, False, False, True]),
    }
    got = add_advantages(dict(batch), critic, 0.5, 0.2)
    mistakes = {
        "You swapped `terminated` and `truncated`.": [1.7, 7, 1.8, -2],
        "You swapped γ and λ.": [0.7, 3, 0.72, -0.8],
    }
    expect(got["advantage"], [1.3, 3, 2.1, 1], "the advantages of two short episodes", mistakes)
    expect(got["return"], [2.3, 5, 5.1, 5], "their returns")
    require(set(batch) <= set(got), "Keep the fields that the batch already had.")
    if got["advantage"].requires_grad or got["return"].requires_grad:
        raise Mistake("The advantages or the returns carry a gradient. Use torch.no_grad().")


def networks_and_batch():
    torch.manual_seed(0)
    batch = {
        "observation": torch.randn(8, 2),
        "action": torch.tensor([0, 1, 1, 0, 1, 0, 0, 1]),
        "log_prob": torch.tensor([0.2, 0.9, 0.5, 0.4, 0.25, 0.8, 0.55, 0.35]).log(),
        "advantage": torch.randn(8) + 1,
        "return": torch.randn(8),
    }
    return nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 1)]), batch


def test_the_gradient(ppo_epochs):
    networks, batch = networks_and_batch()
    raw = batch["advantage"]

    def loss(sign=1, clip=(0.8, 1.2), whiten=True, old=lambda new: batch["log_prob"], flat=True):
        def of(networks):
            new = networks[0](batch["observation"]).log_softmax(-1)[range(8), batch["action"]]
            advantages = (raw - raw.mean()) / raw.std(correction=0) if whiten else raw
            ratio = (new - old(new)).exp()
            gain = torch.minimum(ratio * advantages, ratio.clamp(*clip) * advantages)
            values = networks[1](batch["observation"])
            errors = (values[:, 0] if flat else values) - batch["return"]
            return -sign * gain.mean() + 0.5 * errors.square().mean()

        return of

    mistakes = {
        "The sign of your policy loss is flipped.": loss(sign=-1),
        "You did not clip the ratio.": loss(clip=(0, 1e9)),
        "You gave 0.8 and 1.2 as the clip. Both are distances from 1, so give 0.2 and 0.2.": loss(
            clip=(0.2, 2.2)
        ),
        "You did not whiten the advantages.": loss(whiten=False),
        "The old log-probabilities are the batch's `log_prob`.": loss(old=torch.detach),
        "A gradient flows through the old log-probabilities.": loss(old=torch.clone),
        "The values are (rows, 1) and the returns (rows,). Their difference became a square.": loss(
            flat=False
        ),
    }
    optimizer = Recorder(networks)
    ppo_epochs(*networks, optimizer, batch, 3, 8)
    optimizer.expect(3, loss(), mistakes)


def test_each_epoch_shuffles_all_the_rows(ppo_epochs):
    (actor, critic), batch = networks_and_batch()
    optimizer, seen = Recorder(nn.ModuleList([actor, critic])), []
    actor.register_forward_hook(lambda _, inputs, __: seen.extend(inputs[0][:, 0].tolist()))
    ppo_epochs(actor, critic, optimizer, batch, 2, 4)
    expect(len(optimizer.steps), 4, "the optimiser steps of 2 epochs of 8 rows, 4 at a time")
    rows = sorted(batch["observation"][:, 0].tolist())
    require(sorted(seen[:8]) == rows == sorted(seen[8:]), "Use each row once in each epoch.")
    require(seen[:8] != seen[8:], "Shuffle the rows again for each epoch.")


def test_two_steps(train_ppo):
    first, _ = expect_short_run(train_ppo, "train_ppo")
    require(8 < first < 80, f"An untrained policy's mean total is near 20. You logged {first:.3g}.")


@trains
def test_it_solves_cartpole(train_ppo):
    expect_to_learn(train_ppo, "train_ppo")
