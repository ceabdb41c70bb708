"""Recording a step's kernels once, as a CUDA graph, so that one call launches them all again."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.memory import GB
from ngnn.ops import Bag

LARGEST_STEP_BYTES = 6 * GB
"""Beyond this, launching the kernels takes less time than padding costs."""
ROOM_IN_STEPS = 3
"""A recording keeps its memory, padding included, while eager passes take theirs."""


def worth_replaying(batcher: Batcher, ids: np.ndarray) -> bool:
    """Judged by one batch."""
    _, step_bytes = batcher.size(ids, training=True)
    return step_bytes <= min(LARGEST_STEP_BYTES, batcher._budget / ROOM_IN_STEPS)


class Recording(NamedTuple):
    """A graph, with the tensors that it reads and writes at every replay."""

    graph: torch.cuda.CUDAGraph
    labels: Tensor
    loss: Tensor
    gradients: list[Tensor | None]


class Replayer:
    """For padded batches, where each shape has one bag whose tensors are refilled in place.

    `step` gives the loss, and leaves new gradients in the model.
    """

    def __init__(self, step: Callable[[Bag, Tensor], Tensor], model: nn.Module) -> None:
        self._step, self._parameters = step, list(model.parameters())
        self._met: set[Bag] = set()
        self._recordings: dict[Bag, Recording] = {}
        self._pool = torch.cuda.graph_pool_handle()  # the shapes take turns in the same memory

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
        graph = torch.cuda.CUDAGraph()
        # The threads that build the next batches go on allocating meanwhile.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            loss = self._step(bag, labels)
        return Recording(graph, labels, loss, [each.grad for each in self._parameters])
