"""Short runs on a practitioner's own pieces."""

from types import SimpleNamespace

import torch

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.envs import Turn
from agentrl_lab.rewards.names import load_rewards
from agentrl_lab.rewards.scorer import Scorer, ScoringSettings
from agentrl_lab.rl import Advantages, Rollouts
from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.train import train
from agentrl_lab.train.builder import build

SMALL = {"steps": 2, "eval.limit": 2, "rollout.prompts": 2, "rollout.samples": 2}
SMALL |= {"rollout.max_new_tokens": 6}
ROWS = [
    {"question": f"What is {n}+1?", "answer": n + 1, "level": n % 3, "tags": ["a"]}
    for n in range(20)
]


def run_with(out, keys=None, **options):
    return train("rlvr", SMALL | {"data.train": ROWS} | (keys or {}), out=out, **options)


def letters(attempt):
    """A reward that differs between nearly any two replies."""
    return sum(map(ord, attempt.response)) % 7


def ask(text="Go", seat="a", **fields):
    return Turn({seat: [{"role": "user", "content": text}]}, **fields)


def build_trainer(config):
    """With its config and its evaluator at hand."""
    trainer, evaluator = build(config)
    vars(trainer).update(config=config, evaluator=evaluator)
    return trainer


def token_advantages(name, rewards, mask, values=None, kl=None, kl_coef=0.0, **options):
    """A named estimator's advantages and targets, from (groups, episodes) of one reply each."""
    method = ESTIMATORS[name]
    compared = method.within_group(rewards) if method.within_group else rewards
    ends = mask & (mask.cumsum(dim=1) == mask.sum(dim=1, keepdim=True))
    batch = RolloutBatch(
        SimpleNamespace(actions=mask), torch.zeros(mask.shape), ends, [], 0, 1, True
    )
    advantages = Advantages(method.within_group, method.whitens, **options)
    return advantages.of_tokens(
        batch, compared.flatten(), values if method.has_critic else None, kl, kl_coef
    )


def with_engine(rl, engine):
    """From now on this engine writes the replies."""
    rl.rollouts.collector = lambda policy, _=None: Rollouts.collector(rl.rollouts, policy, engine)


def pay(episodes, reward, chat=None, judge=None, **settings):
    """Score episodes with a function, or with a reward as a config names it."""
    scorer = Scorer(load_rewards(reward, lambda name: judge), settings=ScoringSettings(**settings))
    attempts = [episode.attempt(chat, scorer) for episode in episodes]
    for episode, scored in zip(episodes, scorer.score(attempts), strict=True):
        episode.pay(scored)
