"""Sums the gradients of several batches for one update, for `train.accumulate`."""

import torch
from torch import Tensor, nn


class GradientSum:
    """Sums gradients in tensors of its own, since a replayed pass overwrites each `grad`.

    Args:
        parameters: The parameters whose gradients are summed.
        recordable: Whether the sums are used by CUDA graphs, and so must stay in the same memory.
    """

    def __init__(self, parameters: list[nn.Parameter], recordable: bool) -> None:
        self._parameters, self._recordable = parameters, recordable
        self._sums: dict[nn.Parameter, Tensor] = {}

    def add(self) -> None:
        """Add the parameters' current gradients to the sums."""
        found = {p: p.grad.to_dense() for p in self._parameters if p.grad is not None}
        self._sums |= {p: torch.zeros_like(p) for p in found if p not in self._sums}
        torch._foreach_add_([self._sums[p] for p in found], list(found.values()))

    def assign(self) -> None:
        """Make each sum its parameter's gradient. A parameter that no batch reached gets none."""
        for parameter in self._parameters:
            parameter.grad = self._sums.get(parameter)

    def clear(self) -> None:
        if self._recordable:
            torch._foreach_zero_(list(self._sums.values()))
        else:
            self._sums = {}
