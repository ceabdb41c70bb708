"""CUDA graphs, played on a CPU: the same operators on the same memory, without the Python."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only


def needs_the_host(operator, arguments):
    """A value that is read back, or data that are copied to the device."""
    if operator is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
    return bool(waits) or operator is torch.ops.aten.lift_fresh.default


class Graph(TorchDispatchMode):
    def __init__(self, cuda):
        super().__init__()
        self.cuda, self.calls, self.replays, self.streams = cuda, [], 0, set()

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        if operator.namespace == "profiler":
            return operator(*arguments)
        if needs_the_host(operator, arguments):
            raise RuntimeError(f"{operator} is not permitted when stream is capturing")
        inputs = tree_map_only(torch.Tensor, torch.Tensor.detach, (arguments, named or {}))
        result = operator(*arguments, **named or {})
        if not (operator.is_view or torch.Tag.inplace_view in operator.tags):
            outputs = tree_map_only(torch.Tensor, torch.Tensor.detach, result)
            self.calls.append((operator, *inputs, tree_leaves(outputs)))
        return result

    def replay(self):
        self.replays += 1
        self.streams.add(self.cuda.on_stream)
        self.cuda.replayed.append(self)
        if self.replays == 1:  # unlike a real capture, this one has done the work
            return
        with torch.no_grad():
            for operator, arguments, named, outputs in self.calls:
                new = tree_leaves(operator(*arguments, **named))
                for output, value in zip(outputs, new, strict=True):
                    if output is not None:
                        output.copy_(value)


class Stream:
    def __init__(self, device=None):
        self.waited_for, self.synchronized = [], False

    def synchronize(self):
        self.synchronized = True

    def wait_stream(self, other):
        self.waited_for.append(other)


class Event:
    """It is not complete when it is first asked, so that whoever waits has to yield."""

    def __init__(self, enable_timing):
        self.asked = 0

    def record(self, stream):
        self.time = time.perf_counter()

    def query(self):
        self.asked += 1
        return self.asked > 1

    def elapsed_time(self, end):
        return 1000 * (end.time - self.time)


class Cuda:
    """What replaying uses of `torch.cuda`. `on_capture` runs at the start of each capture."""

    Stream, Event = Stream, Event

    def __init__(self):
        self.graphs, self.replayed, self.on_capture, self.capturing = [], [], lambda: None, None
        self.CUDAGraph = lambda: Graph(self)
        self.on_stream, self.random_state, self.sync_mode = "default", "usable", 0
        self.default_generators = [
            SimpleNamespace(
                clone_state=lambda: self.random_state,
                graphsafe_set_state=lambda state: setattr(self, "random_state", state),
            )
        ]
        self.graph_pool_handle = self.current_device = lambda: 0
        self.current_stream = lambda: self.on_stream
        self.get_sync_debug_mode = lambda: self.sync_mode
        self.set_sync_debug_mode = lambda mode: setattr(self, "sync_mode", mode)

    @contextmanager
    def stream(self, stream):
        before, self.on_stream = self.on_stream, stream
        try:
            yield
        finally:
            self.on_stream = before

    @contextmanager
    def graph(self, graph, pool, stream, capture_error_mode):
        """Like torch's, it restores nothing after a capture that is spoilt."""
        self.graphs.append(graph)
        graph.streams.add(stream)
        before, self.on_stream, self.random_state = self.on_stream, stream, "capturing"
        self.on_capture()
        self.capturing = graph
        try:
            with torch.device("meta"), graph:  # so that a tensor made without a device fails
                yield
        finally:
            self.capturing = None
        self.on_stream, self.random_state = before, "usable"

    def kernel(self, launch):
        """Wraps the launch of a kernel that torch does not see, so that it is captured too."""

        def captured(*arguments):
            if self.capturing:
                self.capturing.calls.append((launch, arguments, {}, [None]))
            with _disable_current_modes(), torch.device("cpu"):
                launch(*arguments)

        return captured
