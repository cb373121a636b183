"""One side of the PPO contest with Stable-Baselines3, for `speed.py`.

Both take the `cartpole-ppo` recipe's settings and two separate 64 × 64 tanh networks, on one
thread, which is the faster for both.
"""

import json
import math
import sys
import time
from collections.abc import Iterator

import torch

from agentrl_lab.classic.settings import PPOConfig
from agentrl_lab.classic.trainer import GymTrainer
from agentrl_lab.train.memory import MemoryGauge
from agentrl_lab.train.resolve import load_config

SOLVED, RECENT = 475, 20
# After each round of updates: the environment steps so far, and every finished episode's return.
Progress = Iterator[tuple[int, list[float]]]


def ours(config: PPOConfig) -> Progress:
    trainer, steps = GymTrainer(config), 0
    yield steps, []
    for step in range(1, config.steps + 1):
        trainer.optimizer.param_groups[0]["lr"] = rate(config, step)
        steps += int(trainer.step()["env_steps"])
        yield steps, trainer.runner.finished


def peer(config: PPOConfig) -> Progress:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger

    algo, size, step = config.algo, config.envs * config.algo.horizon, 1
    model = PPO(
        "MlpPolicy",
        make_vec_env(config.env, config.envs, seed=config.seed),
        learning_rate=lambda _: rate(config, step),
        n_steps=algo.horizon,
        batch_size=size // algo.minibatches,
        n_epochs=algo.epochs,
        gamma=algo.gamma,
        gae_lambda=algo.lam,
        clip_range=algo.clip,
        ent_coef=algo.entropy_coef,
        vf_coef=algo.value_coef,
        max_grad_norm=algo.max_grad_norm,
        seed=config.seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))  # or else each `learn` would spend time on a new log folder
    yield 0, []
    while step <= config.steps:
        model.learn(size, log_interval=None, reset_num_timesteps=step == 1)
        yield model.num_timesteps, [episode["r"] for episode in model.ep_info_buffer]
        step += 1


def rate(config: PPOConfig, step: int) -> float:
    return config.optim.lr * config.optim.scale(step, config.steps)


if __name__ == "__main__":
    job, memory = json.loads(sys.argv[1]), MemoryGauge()
    torch.set_num_threads(1)
    torch.manual_seed(job["seed"])
    config = load_config("cartpole-ppo", {"seed": job["seed"]})
    assert isinstance(config, PPOConfig)
    rounds = (ours if job["side"] == "ours" else peer)(config)
    next(rounds)
    began, solved = time.perf_counter(), (math.inf, math.inf)
    for steps, returns in rounds:
        if sum(returns[-RECENT:]) >= SOLVED * RECENT:
            solved = min(solved, (steps, time.perf_counter() - began))
    seconds = time.perf_counter() - began
    figures = {
        "seconds": 1e5 * seconds / steps,  # for 100,000 steps
        "thousand steps a second": steps / seconds / 1000,
        "seconds to 475": solved[1],
        "thousand steps to 475": solved[0] / 1000,
        "peak GB": (memory.peak() or 0) / 1e9,
    }
    print(json.dumps(figures))
