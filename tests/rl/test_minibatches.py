import torch

from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.train.builder import build
from agentrl_lab.train.resolve import load_config


def sampled(recipe):
    keys = {"rollout.prompts": 4, "rollout.samples": 2, "rollout.max_turns": 3, "eval.limit": 1}
    trainer, _ = build(load_config(recipe, keys | {"algo.minibatches": 2}))
    groups = trainer.rollouts.for_step(trainer.policy, 1).groups
    return trainer, groups, [episode for group in groups for episode in group]


def test_the_samplers_log_probabilities_are_the_old_policys():
    trainer, groups, episodes = sampled("rlvr")
    experience = trainer.make_experience(episodes, torch.zeros(len(episodes)))
    computed = experience.rollouts.log_probs_under(trainer.policy.model, 1024)
    torch.testing.assert_close(experience.old_log_probs, computed, atol=1e-4, rtol=0)
    groups[0][0].rewards[-1] += 5
    assert 0 < trainer.learn(groups)["sampler_gap"] < 1e-4  # it is still measured


def test_a_groups_new_contexts_share_a_minibatch():
    _, groups, episodes = sampled("long-horizon")
    rows = RolloutBatch.of(episodes, torch.device("cpu")).shuffled_rows(groups)
    assert sorted(rows.tolist()) == list(range(24))
    assert [len(set((half // 6).tolist())) for half in rows.chunk(2)] == [2, 2]
