"""Async training: play later steps' episodes on a thread, while this step's update runs.

    staleness 0    sampler  [play 1]          [play 2]          [play 3]
                   trainer          [update 1]        [update 2]
    staleness 1    sampler  [play 1][play 2]  [play 3]
                   trainer          [update 1][update 2]

A step is played with the weights of the moment when it was ordered, however late it starts. So a
run does not depend on which side happened to be faster.
"""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import torch

from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.weights import snapshot
from agentrl_lab.rollout.engines.protocol import Replica
from agentrl_lab.utils.seeds import derive_seed

Result = TypeVar("Result")


class Pipeline:
    """Samples with a replica, at most `staleness` steps ahead of the trainer."""

    def __init__(
        self, replica: Replica, staleness: int = 0, last_step: float = math.inf, seed: int = 0
    ) -> None:
        self.replica, self.staleness, self.last_step, self.seed = (
            replica,
            staleness,
            last_step,
            seed,
        )
        self._ordered: dict[int, Future[Any]] = {}
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="rollouts")
        self._loaded: int | None = None

    def get(self, step: int, policy: Policy, sample: Callable[..., Result]) -> Result:
        """This step's result of `sample(step, version, engine, generator)`."""
        if not self.staleness:
            return self._with_these_weights(policy, step - 1, sample)(step)
        last = int(max(step, min(step + self.staleness, self.last_step)))
        if due := [later for later in range(step, last + 1) if later not in self._ordered]:
            play = self._with_these_weights(policy, step - 1, sample)
            self._ordered |= {later: self._thread.submit(play, later) for later in due}
        return self._ordered.pop(step).result()

    def _with_these_weights(
        self, policy: Policy, version: int, sample: Callable[..., Result]
    ) -> Callable[[int], Result]:
        weights = snapshot(policy.model)

        def load() -> None:
            if self._loaded != version:
                self.replica.load(weights)
                self._loaded = version

        def play(step: int) -> Result:
            load()
            # Random numbers of its own, since the trainer may be drawing some meanwhile.
            generator = torch.Generator().manual_seed(derive_seed(self.seed, step))
            return sample(step, version, self.replica, generator)

        if self._loaded is None:
            load()  # Ray must be started on the main thread
        return play

    def drain(self) -> None:
        """Wait until the thread is idle, as it must be before anything else plays."""
        wait(self._ordered.values())

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.replica.close()
