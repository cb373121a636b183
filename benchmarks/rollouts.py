"""One side of the rollout contest, for `speed.py`. The peer is our own collector, made naive."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from agentrl_lab.data.order import rows_for_step
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rollout.engines.protocol import Engine
from agentrl_lab.train.builder import build
from agentrl_lab.train.memory import MemoryGauge
from agentrl_lab.train.resolve import load_config

STEPS = 5


@dataclass
class Forgetful:
    """Reads each conversation from its start in every turn."""

    engine: Engine

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> list[Completion]:
        return self.engine.generate([replace(each, cache=None) for each in requests], sampling)


if __name__ == "__main__":
    job, memory = json.loads(sys.argv[1]), MemoryGauge()
    config = load_config("calculator", {"precision": job["precision"], "device": "cpu"})
    assert isinstance(config, RLConfig)
    trainer, rollout = build(config)[0], config.rollout
    collector, sampling = (
        trainer.rollouts.collector(trainer.policy),
        Sampling(rollout.max_new_tokens),
    )
    if job["side"] == "peer":
        assert collector.engine
        collector = replace(collector, engine=Forgetful(collector.engine), at_once=1)
    torch.manual_seed(job["seed"])
    collector.collect(trainer.rollouts.sources[""].tasks[:4], sampling)  # to set up the kernels

    began, episodes = time.perf_counter(), []
    for step in range(1, STEPS + 1):
        tasks = rows_for_step(
            trainer.rollouts.sources[""].tasks, rollout.prompts, step, job["seed"]
        )
        episodes += collector.collect([t for t in tasks for _ in range(rollout.samples)], sampling)
    figures = {
        "seconds": (time.perf_counter() - began) / STEPS,
        "peak GB": (memory.peak() or 0) / 1e9,
        "tokens an episode": sum(episode.n_actions for episode in episodes) / len(episodes),
        "accuracy": sum(episode.scores["accuracy"] for episode in episodes) / len(episodes),
    }
    print(json.dumps(figures))
