from agentrl_lab.envs import Reply
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.event_loop import settled, wait_for_all
from tests.practice import build_trainer

SMALL = {"steps": 1, "eval.limit": 2, "rollout.prompts": 3}


def trainer(recipe, keys=None):
    return build_trainer(load_config(recipe, SMALL | (keys or {})))


def rollouts(rl, count=4):
    return rl.rollouts.play(
        rl.policy, rl.rollouts.sources[""].tasks[:count], Sampling(rl.config.rollout.max_new_tokens)
    )


def play(env, *texts):
    turns = wait_for_all([settled(env.reset())])
    for text in texts:
        turns += wait_for_all([settled(env.step({"assistant": Reply(text, 1)}))])
    return turns
