"""Records a function's kernels as a CUDA graph, so that one call launches them all again."""

import gc
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar
from weakref import WeakSet

import torch
from torch import Tensor, cuda, nn

from ngnn.ops import Bag
from ngnn.runtime.interruptions import signals_put_off

T = TypeVar("T")
POOLED_STREAMS = 32
"""The size of torch's stream pool. `cuda.Stream()` cycles through it and never creates a stream."""


def is_available(device: torch.device) -> bool:
    return device.type == "cuda"


class Recorder:
    """Records one model's CUDA graphs, on its own stream and in one memory pool.

    Args:
        guard: Returns a context that logs and swallows a failed recording.
    """

    stream: cuda.Stream
    _open: ClassVar[WeakSet["Recorder"]] = WeakSet()

    def __init__(self, guard: Callable[[], AbstractContextManager[None]]) -> None:
        taken = [other.stream for other in self._open]
        for _ in range(POOLED_STREAMS):
            if (stream := cuda.Stream()) not in taken:
                break
        self.stream, self.guard, self._pool = stream, guard, cuda.graph_pool_handle()
        self._graphs: list[cuda.CUDAGraph] = []
        self._pinned: Tensor | None = None
        self._open.add(self)

    def record(self, function: Callable[[], T]) -> tuple[cuda.CUDAGraph, T]:
        """Return a graph of the function's kernels, and the result that each replay fills in."""
        # Torch refuses a pool whose last graph is gone, so every graph lives as long as the pool.
        self._graphs.append(graph := cuda.CUDAGraph())
        with _capturing(graph, self._pool, self.stream):
            return graph, function()

    def close(self) -> None:
        """Wait for the stream and free the graphs, so that other streams can reuse the memory."""
        self._open.discard(self)
        self.stream.synchronize()
        self._graphs.clear()

    @contextmanager
    def after_current_stream(self) -> Iterator[None]:
        """Run the block on this stream, after all the work queued on the current stream."""
        self.stream.wait_stream(cuda.current_stream())
        with cuda.stream(self.stream):
            yield

    def mark(self) -> cuda.Event:
        """Return an event that completes when the work queued so far has finished."""
        event = cuda.Event(enable_timing=True)
        event.record(self.stream)
        return event

    def read_back(self, tensor: Tensor) -> Generator[bool, None, Tensor]:
        """Copy a tensor to the host and return it. Yield True while the stream is still busy."""
        if self._pinned is None or self._pinned.shape != tensor.shape:
            self._pinned = torch.empty_like(tensor, device="cpu", pin_memory=tensor.is_cuda)
        with cuda.stream(self.stream):
            self._pinned.copy_(tensor, non_blocking=True)
        done = self.mark()
        while not done.query():
            yield True
        return self._pinned.clone()


class Recorded(Generic[T]):
    """Calls a function eagerly the first time, and replays it as a CUDA graph from then on.

    The function must launch the same kernels on the same tensors at every call. Its result is
    overwritten by the recorder's next replay. It stays eager if `can_record` returns False after
    the first call, or if the recording fails.
    """

    def __init__(
        self,
        function: Callable[[], T],
        recorder: Recorder,
        can_record: Callable[[], bool] = lambda: True,
    ) -> None:
        self._function, self._recorder, self._calls = function, recorder, 0
        self._can_record = can_record
        self._recording: tuple[cuda.CUDAGraph, T] | None = None

    def __call__(self) -> T:
        self._calls += 1
        recorder = self._recorder
        # The first call compiles and loads kernels, which a recording cannot.
        if self._calls == 2 and self._can_record():
            with recorder.guard():
                self._recording = recorder.record(self._function)
        with cuda.stream(recorder.stream):
            if self._recording is None:
                return self._function()
            self._recording[0].replay()
            return self._recording[1]


class GradientRecording(NamedTuple):
    """A graph, with the tensors that it reads and writes at every replay."""

    graph: cuda.CUDAGraph
    labels: Tensor
    weight: Tensor
    loss: Tensor
    gradients: list[Tensor | None]


class GradientReplayer:
    """Replays the forward and backward pass on padded batches that the host loads.

    Each shape has one bag, whose tensors are refilled in place. `gradients` takes a bag, its labels
    and the weight of its loss. It returns the loss, and leaves new gradients in the model. After an
    error, this object must not be used again.
    """

    def __init__(self, gradients: Callable[[Bag, Tensor, Any], Tensor], model: nn.Module) -> None:
        self._gradients, self._parameters = gradients, list(model.parameters())
        self._warmed_up: set[Bag] = set()
        self._recordings: dict[Bag, GradientRecording] = {}
        self._pool = cuda.graph_pool_handle()  # all shapes' graphs use one memory pool

    def __call__(self, bag: Bag, labels: Tensor, weight: float) -> Tensor:
        if bag not in self._warmed_up:  # kernels cannot be compiled or loaded during a recording
            self._warmed_up.add(bag)
            return self._gradients(bag, labels, weight)
        if bag not in self._recordings:
            self._recordings[bag] = self._record(bag, labels.clone(), labels.new_full((), weight))
        recording = self._recordings[bag]
        recording.labels.copy_(labels)
        recording.weight.fill_(weight)
        recording.graph.replay()
        for parameter, gradient in zip(self._parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return recording.loss.clone()

    def _record(self, bag: Bag, labels: Tensor, weight: Tensor) -> GradientRecording:
        gc.collect()  # an earlier fold's graphs must not outlive a capture that fails
        with _capturing(graph := cuda.CUDAGraph(), self._pool, _side_stream(cuda.current_device())):
            loss = self._gradients(bag, labels, weight)
        return GradientRecording(graph, labels, weight, loss, [p.grad for p in self._parameters])


@contextmanager
def _capturing(graph: cuda.CUDAGraph, pool: Any, stream: cuda.Stream) -> Iterator[None]:
    """Capture like `torch.cuda.graph`, but leave the device fit for eager code after a failure."""
    generator = cuda.default_generators[cuda.current_device()]
    random_state = generator.clone_state()
    try:
        with (
            _gc_disabled(),  # no other graph may be destroyed during a capture
            signals_put_off(),  # their handlers write checkpoints
            cuda.stream(cuda.current_stream()),  # restores the stream if the capture fails
            # The threads that build the next batches go on allocating meanwhile.
            cuda.graph(graph, pool, stream, capture_error_mode="thread_local"),
            _forbidding_sync(),
        ):
            yield
    except Exception:
        generator.graphsafe_set_state(random_state)  # the failed one may be stuck in capture mode
        raise


@cache
def _side_stream(device: int) -> cuda.Stream:
    """Return a capture stream for this device. Torch's default one stays on the first it used."""
    return cuda.Stream(device)


@contextmanager
def _gc_disabled() -> Iterator[None]:
    with ExitStack() as restore:
        if gc.isenabled():
            restore.callback(gc.enable)
        gc.disable()
        yield


@contextmanager
def _forbidding_sync() -> Iterator[None]:
    """Make torch raise on any synchronisation, before it can corrupt the capture."""
    with ExitStack() as restore:
        restore.callback(cuda.set_sync_debug_mode, cuda.get_sync_debug_mode())
        with warnings.catch_warnings(action="ignore"):  # torch warns that the mode is a prototype
            cuda.set_sync_debug_mode("error")
        yield
