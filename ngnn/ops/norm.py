"""Batch norm in which a row stands for as many copies as its size says."""

import torch
from torch import Tensor, nn

from ngnn.ops import cpu, forms, operators, plain
from ngnn.ops.cpu.normalising import Norm, Observer
from ngnn.ops.forms import full_precision

NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class BatchNorm(nn.BatchNorm1d):
    """A `torch.nn.BatchNorm1d` of the rows repeated `size` times, followed by ReLU if asked.

    A training batch of fewer than two copies has no variance and uses the running statistics.
    `momentum`, `eps` and `reset_running_stats` work as in torch, so `swa_utils.update_bn` does too.
    Unlike in torch, `num_batches_tracked` counts only while `momentum` is None, and is not saved.

    Shapes:
        x and the output: `[rows, width]`; size: `[rows]`.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    observer: Observer | None = None
    """Called before the statistics are read. Unlike a hook, it leaves fused steps fused."""
    _load_from_state_dict = nn.Module._load_from_state_dict  # torch's norm would add the counter

    def __init__(self, width: int, relu: bool = False) -> None:
        super().__init__(width, plain.EPSILON, plain.MOMENTUM)
        self.relu = relu
        # As a plain attribute the counter stays on the host, and out of checkpoints.
        del self.num_batches_tracked
        self.num_batches_tracked = torch.tensor(0)

    @property
    def suits_kernels(self) -> bool:
        """The tuned kernels are compiled for the default settings. Others run in plain torch."""
        usual_update = self.momentum == plain.MOMENTUM and self.track_running_stats
        return self.eps == plain.EPSILON and (usual_update or not self.training)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, relu={self.relu}"

    def forward(self, x: Tensor, size: Tensor | None = None) -> Tensor:
        x, weight = full_precision(x), self.weight
        if x.shape[1:] != weight.shape or (size is not None and size.shape != x.shape[:1]):
            raise ValueError(  # the kernels check no bounds
                f"Expected [rows, {len(weight)}] and a size for each row, but got {list(x.shape)}."
            )
        mean, variance = self.running_mean, self.running_var
        size = None if size is None else size.to(x.dtype)
        if forms.eager_on_gpu(x) and self.suits_kernels and x.dtype == weight.dtype:
            norm = Norm(mean, variance, size, self.training, self.relu, self.observer)
            return forms.gpu_chains().batch_norm(x, norm, weight, self.bias)
        if self.observer:
            self.observer(*moments(x, size))
        arguments = x, weight, self.bias, size, mean, variance, self.training, self.relu
        if not (forms.tuned(x) and self.suits_kernels):
            return plain.batch_norm(*arguments, self._share_of_batch(x, size), self.eps)
        y, statistics = operators.batch_norm(*arguments)
        if self.training:
            mean.copy_(statistics[-2])
            variance.copy_(statistics[-1])
        return y

    def _share_of_batch(self, x: Tensor, size: Tensor | None) -> float:
        """Returns the weight of this batch in the running statistics, and counts it if need be."""
        if not (self.training and self.track_running_stats):
            return 0.0
        if self.momentum is not None:
            return self.momentum
        if (len(x) if size is None else size.sum()) <= 1:
            return 0.0
        return 1 / int(self.num_batches_tracked.add_(1))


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
