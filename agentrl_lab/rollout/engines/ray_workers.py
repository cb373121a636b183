"""Sample in Ray actors. Environments stay with the trainer, and only tokens and weights travel.

A round's requests are cut into one shard a worker. A shard's completions are used only once they
are all back, so a worker's death costs time and nothing else: its shard is sampled again.
"""

import itertools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from agentrl_lab.errors import UserError
from agentrl_lab.lm.fast.cache import KVCache
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.lm.weights import Weights
from agentrl_lab.rollout.engines.local import LocalReplica
from agentrl_lab.rollout.engines.protocol import EngineConfig
from agentrl_lab.rollout.engines.ray_cluster import connect, require_ray
from agentrl_lab.rollout.engines.settings import RaySettings

TRIES = 3


@dataclass(frozen=True)
class Shard:
    """One worker's part of a round.

    Attributes:
        requests: each with the number of its conversation, if it may go on.
        going_on: the conversations whose KV caches are still needed.
        weights: a reference into Ray's object store, fetched only by a worker that lacks them.
    """

    requests: Sequence[tuple[Request, int | None]]
    sampling: Sampling
    seed: int
    going_on: frozenset[int]
    weights: Any


class Sampler:
    """The actor."""

    def __init__(self, config: EngineConfig, settings: RaySettings) -> None:
        torch.set_num_threads(settings.cpus)
        self.engine = LocalReplica(config, torch.device("cuda" if settings.gpus else "cpu"))
        self.loaded: Any = None
        self.caches: dict[int, KVCache] = {}

    def ready(self) -> None:
        """Returns once the actor has started."""

    def generate(self, shard: Shard) -> list[Completion]:
        import ray

        if shard.weights != self.loaded:
            self.engine.load(ray.get(shard.weights))
            self.loaded, self.caches = shard.weights, {}
        self.caches = {n: self.caches.get(n) or KVCache() for n in shard.going_on}
        requests = [
            request if n is None else replace(request, cache=self.caches[n])
            for request, n in shard.requests
        ]
        luck = torch.Generator().manual_seed(shard.seed)
        return self.engine.generate(requests, replace(shard.sampling, generator=luck))


class RayEngine:
    """`replaced` counts the workers that died and were started again."""

    def __init__(self, config: EngineConfig, settings: RaySettings) -> None:
        require_ray()
        self.config, self.settings = config, settings
        self.workers: list[Any] = []
        self.replaced = 0
        self._disconnect = lambda: None
        self._numbers = itertools.count()
        # A conversation stays with the worker that holds its cache: (worker, its own number).
        self._homes: weakref.WeakKeyDictionary[KVCache, tuple[int, int]]
        self._homes = weakref.WeakKeyDictionary()

    def load(self, weights: Weights) -> None:
        if not self.workers:
            self._ray, self._disconnect = connect(self.settings)
            self.workers = self._start(self.settings.workers)
        self._weights = self._ray.put(weights)

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> list[Completion]:
        rows: list[list[int]] = [[] for _ in self.workers]
        for row, request in enumerate(requests):
            # Neighbours go together, since a group shares its prompt.
            worker = row * len(self.workers) // len(requests)
            if request.cache:
                worker, _ = self._homes.setdefault(request.cache, (worker, next(self._numbers)))
            rows[worker].append(row)
        shards = {
            worker: self._shard([requests[row] for row in mine], sampling)
            for worker, mine in enumerate(rows)
            if mine
        }
        jobs = {worker: self.workers[worker].generate.remote(shards[worker]) for worker in shards}
        completions: dict[int, Completion] = {}
        for worker, job in jobs.items():
            replies = self._result(worker, shards[worker], job)
            completions.update(zip(rows[worker], replies, strict=True))
        return [completions[row] for row in range(len(requests))]

    def close(self) -> None:
        for worker in self.workers:
            self._ray.kill(worker)
        self.workers = []
        self._disconnect()

    def _shard(self, requests: list[Request], sampling: Sampling) -> Shard:
        numbered = [
            (replace(request, cache=None), self._homes[request.cache][1])
            if request.cache
            else (request, None)
            for request in requests
        ]
        going_on = frozenset(number for _, number in self._homes.values())
        settings = replace(sampling, generator=None)
        return Shard(numbered, settings, sampling.new_seed(), going_on, self._weights)

    def _result(self, worker: int, shard: Shard, job: Any) -> list[Completion]:
        errors = self._ray.exceptions
        for tried in itertools.count(1):
            try:
                return self._ray.get(job)
            except errors.RayTaskError as error:
                raise UserError(f"A Ray worker failed: {error.cause}") from error
            except (errors.RayActorError, errors.OutOfMemoryError) as error:
                if tried == TRIES:
                    raise UserError(
                        f"{TRIES} Ray workers in turn died on one batch. If they ran out of "
                        f"memory, lower rollout.batch_size.\n{error}"
                    ) from error
            self._ray.kill(self.workers[worker])  # it may only have been unreachable
            (self.workers[worker],) = self._start(1)
            self.replaced += 1
            job = self.workers[worker].generate.remote(shard)
        raise AssertionError("unreachable")

    def _start(self, count: int) -> list[Any]:
        settings, errors = self.settings, self._ray.exceptions
        needs = {"num_cpus": settings.cpus, "num_gpus": settings.gpus}
        actor = self._ray.remote(Sampler).options(**needs, scheduling_strategy="SPREAD")
        workers = [actor.remote(self.config, settings) for _ in range(count)]
        try:
            self._ray.get([worker.ready.remote() for worker in workers], timeout=settings.timeout)
        except errors.GetTimeoutError as error:
            raise UserError(
                f"Ray did not start {count} workers within ray.timeout={settings.timeout:g} s. "
                f"Each needs {needs}, and the cluster has {self._ray.cluster_resources()}."
            ) from error
        except errors.RayError as error:
            raise UserError(
                f"A Ray worker cannot start. Every node needs this agentrl-lab installed.\n{error}"
            ) from error
        return workers
