"""CUDA graphs, played on a CPU: the same operators on the same memory, without the Python."""

from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


def needs_the_host(operator, arguments):
    """A value that is read back, or data that are copied to the device."""
    if operator is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
    return bool(waits) or operator is torch.ops.aten.lift_fresh.default


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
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
        if self.replays == 1:  # unlike a real capture, this one has done the work
            return
        with torch.no_grad():
            for operator, arguments, named, outputs in self.calls:
                new = tree_leaves(operator(*arguments, **named))
                for output, value in zip(outputs, new, strict=True):
                    if output is not None:
                        output.copy_(value)


class Cuda:
    """What replaying uses of `torch.cuda`. `on_capture` runs at the start of each capture."""

    CUDAGraph = Graph

    def __init__(self):
        self.graphs, self.on_capture = [], lambda: None
        self.on_stream, self.random_state, self.sync_mode = "default", "usable", 0
        self.default_generators = [
            SimpleNamespace(
                clone_state=lambda: self.random_state,
                graphsafe_set_state=lambda state: setattr(self, "random_state", state),
            )
        ]
        self.graph_pool_handle = self.current_device = lambda: 0
        self.current_stream, self.Stream = lambda: self.on_stream, lambda device: "side"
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
        before, self.on_stream, self.random_state = self.on_stream, stream, "capturing"
        self.on_capture()
        with torch.device("meta"), graph:  # so that a tensor made without a device fails
            yield
        self.on_stream, self.random_state = before, "usable"
