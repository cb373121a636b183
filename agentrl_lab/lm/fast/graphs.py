"""Record a function's GPU kernels once, and replay them with one call: a CUDA graph.

A decoded token takes about a thousand small kernels. A GPU runs them far faster than Python can
launch them.
"""

import functools
import threading
from collections.abc import Callable

import torch
from torch import Tensor

PLAIN_CALLS = 2  # before recording, which costs about as much and needs loaded kernels
_recording = threading.Lock()  # it starts by waiting for the device, which would spoil another's


def keeps_shapes(device: torch.device) -> bool:
    """CUDA replays only equal shapes, and MPS compiles and keeps a graph for each new one."""
    return device.type != "cpu"


class Replay:
    """For one function, whose inputs keep their shapes and whose other tensors stay in place."""

    def __init__(self) -> None:
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """The next call overwrites the result."""
        self._calls += 1
        if not inputs[0].is_cuda or self._calls <= PLAIN_CALLS:
            return function(*inputs)
        with torch.cuda.device(inputs[0].device):
            if self._graph is None:
                self._graph, self._inputs = torch.cuda.CUDAGraph(), [x.clone() for x in inputs]
                # Another thread may be training meanwhile.
                options = _stream(inputs[0].device), "thread_local"
                with _recording, torch.cuda.graph(self._graph, None, *options):
                    self._result = function(*self._inputs)
            for recorded, new in zip(self._inputs, inputs, strict=True):
                recorded.copy_(new)
            self._graph.replay()
        return self._result


@functools.cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for each device, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)
