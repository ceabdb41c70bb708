"""Recording a step's kernels once, as a CUDA graph, so that one call launches them all again."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, cuda, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.memory import GB
from ngnn.ops import Bag
from ngnn.runtime.interruptions import signals_put_off

LARGEST_STEP_BYTES = 6 * GB
"""Beyond this, launching the kernels takes less time than padding costs."""
ROOM_IN_STEPS = 3
"""A recording keeps its memory, padding included, while eager passes take theirs."""


def worth_replaying(batcher: Batcher, ids: np.ndarray) -> bool:
    """Judged by one batch."""
    _, step_bytes = batcher.size(ids, training=True)
    return step_bytes <= min(LARGEST_STEP_BYTES, batcher.budget / ROOM_IN_STEPS)


class Recording(NamedTuple):
    """A graph, with the tensors that it reads and writes at every replay."""

    graph: cuda.CUDAGraph
    labels: Tensor
    loss: Tensor
    gradients: list[Tensor | None]


class Replayer:
    """For padded batches, where each shape has one bag whose tensors are refilled in place.

    `step` gives the loss, and leaves new gradients in the model. After an error, use it no more.
    """

    def __init__(self, step: Callable[[Bag, Tensor], Tensor], model: nn.Module) -> None:
        self._step, self._parameters = step, list(model.parameters())
        self._met: set[Bag] = set()
        self._recordings: dict[Bag, Recording] = {}
        self._pool = cuda.graph_pool_handle()  # the shapes take turns in the same memory

    def __call__(self, bag: Bag, labels: Tensor) -> Tensor:
        if bag not in self._met:  # kernels cannot be compiled or loaded during a recording
            self._met.add(bag)
            return self._step(bag, labels)
        if bag not in self._recordings:
            self._recordings[bag] = self._record(bag, labels.clone())
        recording = self._recordings[bag]
        recording.labels.copy_(labels)
        recording.graph.replay()
        for parameter, gradient in zip(self._parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return recording.loss.clone()

    def _record(self, bag: Bag, labels: Tensor) -> Recording:
        with _capturing(graph := cuda.CUDAGraph(), self._pool):
            loss = self._step(bag, labels)
        return Recording(graph, labels, loss, [each.grad for each in self._parameters])


@contextmanager
def _capturing(graph: cuda.CUDAGraph, pool: Any) -> Iterator[None]:
    """`torch.cuda.graph`, but one that fails leaves the device fit for eager code."""
    gc.collect()  # an earlier fold's graphs must not be destroyed during this capture, or after it
    generator = cuda.default_generators[device := cuda.current_device()]
    random_state = generator.clone_state()
    try:
        with (
            signals_put_off(),  # their handlers read a checkpoint back from the device
            cuda.stream(cuda.current_stream()),  # torch stays on the other if the capture fails
            # The threads that build the next batches go on allocating meanwhile.
            cuda.graph(graph, pool, _side_stream(device), capture_error_mode="thread_local"),
            _refusing_to_wait(),
        ):
            yield
    except Exception:
        generator.graphsafe_set_state(random_state)  # its own may think that the capture goes on
        raise


@cache
def _side_stream(device: int) -> cuda.Stream:
    """Torch's own lies on whichever device recorded first."""
    return cuda.Stream(device)


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Torch then raises before a wait for the device spoils the capture, which can end in order."""
    with ExitStack() as restore:
        restore.callback(cuda.set_sync_debug_mode, cuda.get_sync_debug_mode())
        with warnings.catch_warnings(action="ignore"):  # that it does not see every wait
            cuda.set_sync_debug_mode("error")
        yield
