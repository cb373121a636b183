"""What every engine with weights of its own must do."""

import torch

from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

RECIPES = ["rlvr", "calculator", "werewolf-wolves"]
SMALL = {"rollout.prompts": 2, "rollout.samples": 4, "eval.limit": 2, "warm_start.steps": 0}


def new_trainer(recipe, keys):
    return build_trainer(load_config(recipe, SMALL | keys))


def gap(trainer, episodes: list[Episode]):
    """The largest gap between the sampler's log-probabilities and the trainer's own."""
    played = RolloutBatch.of(episodes, torch.device("cpu"), trainer.rollouts.temperature)
    own = played.log_probs_under(trainer.policy.model, 2048)
    return (own - played.log_probs).abs().max().item()


def check_it_follows_the_trainer(recipe, keys, tolerance=1e-3):
    trainer = new_trainer(recipe, keys | {"rollout.temperature": 0.8})
    try:
        first = trainer.rollouts.for_step(trainer.policy, 1)
        assert len(first.episodes) == 8 and gap(trainer, first.episodes) < tolerance
        with torch.no_grad():
            for weight in trainer.optimizer.param_groups[0]["params"]:
                weight += 0.02 * torch.randn_like(weight)
        assert gap(trainer, first.episodes) > 20 * tolerance
        second = trainer.rollouts.for_step(trainer.policy, 2)
        assert gap(trainer, second.episodes) < tolerance
        assert {seat.version for e in second.episodes for seat in e.seats.values()} == {1}
        assert not any(e.scores.get("unusable_move_rate") for e in second.episodes)
        assert trainer.rollouts.play(trainer.policy, trainer.evaluator.tasks, Sampling(16, 0))
    finally:
        trainer.close()
