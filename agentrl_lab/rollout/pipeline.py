"""Async training: play later steps' episodes on a thread, while this step's update runs.

    staleness 0    sampler  [play 1]          [play 2]          [play 3]
                   trainer          [update 1]        [update 2]
    staleness 1    sampler  [play 1][play 2]  [play 3]
                   trainer          [update 1][update 2]

A step is played with the weights of the moment when it was ordered, however late it starts. So a
run does not depend on which side happened to be faster.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Pipeline(Generic[Result]):
    """Keeps the sampler at most `staleness` steps ahead of the trainer."""

    def __init__(self, staleness: int, last_step: int) -> None:
        self.staleness, self.last_step = staleness, last_step
        self._ordered: dict[int, Future[Result]] = {}
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="rollouts")

    def get(self, step: int, prepare: Callable[[], Callable[[int], Result]]) -> Result:
        """This step's result.

        `prepare` copies the present weights, and returns the function that plays a step with them.
        It is called only if a step is newly due, which none is at the end of a run.
        """
        if not self.staleness:
            return prepare()(step)
        last = max(step, min(step + self.staleness, self.last_step))
        if due := [later for later in range(step, last + 1) if later not in self._ordered]:
            play = prepare()
            self._ordered |= {later: self._thread.submit(play, later) for later in due}
        return self._ordered.pop(step).result()

    def drain(self) -> None:
        """Wait until the thread is idle, as it must be before anything else plays."""
        wait(self._ordered.values())

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
