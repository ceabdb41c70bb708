"""Batch norm in which a row stands for as many copies as its size says."""

import torch
from torch import Tensor, nn

from ngnn.ops import cpu, forms, operators, plain
from ngnn.ops.cpu.normalising import Observer
from ngnn.ops.forms import full_precision


class BatchNorm(nn.Module):
    """Equal to `torch.nn.BatchNorm1d` on the rows repeated `size` times, then to ReLU if asked.

    A training batch of fewer than two copies has no variance and uses the running statistics.
    """

    running_mean: Tensor
    running_var: Tensor
    observer: Observer | None = None
    """Called before the statistics are read. Unlike a hook, it leaves fused steps fused."""

    def __init__(self, width: int, relu: bool = False) -> None:
        super().__init__()
        self.relu = relu
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, relu={self.relu}"

    def forward(self, x: Tensor, size: Tensor | None = None) -> Tensor:
        x, weight = full_precision(x), self.weight
        if x.shape[1:] != weight.shape or (size is not None and size.shape != x.shape[:1]):
            raise ValueError(  # the kernels check no bounds
                f"Expected [rows, {len(weight)}] and a size for each row, but got {list(x.shape)}."
            )
        if self.observer:
            self.observer(*moments(x, size))
        mean, variance = self.running_mean, self.running_var
        size = None if size is None else size.to(x.dtype)
        arguments = x, weight, self.bias, size, mean, variance, self.training, self.relu
        if not forms.tuned(x):
            return plain.batch_norm(*arguments)
        y, statistics = operators.batch_norm(*arguments)
        if self.training:
            mean.copy_(statistics[-2])
            variance.copy_(statistics[-1])
        return y


def moments(x: Tensor, size: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The number of copies, and each column's mean and variance over them, in float64."""
    x = full_precision(x.detach())
    size = x.new_ones(len(x)) if size is None else size.to(x.dtype)
    if forms.eager_on_cpu(x):
        return cpu.moments(x, size)
    count = size.sum(dtype=torch.float64)
    share = (size / count.clamp(min=1))[:, None]
    mean = (share * x).sum(0)
    return count, mean.double(), (x - mean).square_().mul_(share).sum(0).double()
