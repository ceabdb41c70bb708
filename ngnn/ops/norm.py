"""Batch norm in which each row is weighted by the number of copies that it stands for."""

import torch
from torch import Tensor, nn

from ngnn.ops import cpu, forms, operators, plain
from ngnn.ops.cpu.normalising import Norm, Observer
from ngnn.ops.forms import full_precision

NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class BatchNorm(nn.BatchNorm1d):
    """Batch norm for shared rows: `torch.nn.BatchNorm1d` as if row `r` occurred `size[r]` times.

        mean = Σ size[r] x[r] / Σ size[r], and likewise the variance
        y[r] = weight (x[r] - mean) / √(variance + eps) + bias

    A training batch of fewer than two copies has no variance, so it uses the running statistics.
    `momentum`, `eps` and `reset_running_stats` work as in torch, so `swa_utils.update_bn` does too.
    Unlike in torch, `num_batches_tracked` counts only while `momentum` is None, and is not saved.

    Args:
        width: The number of channels.
        relu: If true, apply ReLU to the output in the same pass.

    Shapes:
        x, output: `[rows, width]`
        size: `[rows]`
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    observer: Observer | None = None
    """An optional callback that gets the input's count, mean and variance before the input is
    normalised. Unlike a hook, it does not stop the norm from being fused with other steps."""
    _load_from_state_dict = nn.Module._load_from_state_dict  # torch's norm would add the counter

    def __init__(self, width: int, relu: bool = False) -> None:
        super().__init__(width, plain.EPSILON, plain.MOMENTUM)
        self.relu = relu
        # As a plain attribute the counter stays on the host, and out of checkpoints.
        del self.num_batches_tracked
        self.num_batches_tracked = torch.tensor(0)

    @property
    def suits_kernels(self) -> bool:
        """True if the fast kernels can run this norm. They support only the default settings."""
        usual_update = self.momentum == plain.MOMENTUM and self.track_running_stats
        return self.eps == plain.EPSILON and (usual_update or not self.training)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, relu={self.relu}"

    def forward(self, x: Tensor, size: Tensor | None = None) -> Tensor:
        """Normalise `x`.

        Args:
            x: The states, `[rows, width]`.
            size: The number of copies that each row stands for, such as `block.size` or
                `rows.size`. None means one each.

        Returns:
            The normalised states, `[rows, width]`.
        """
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
        if not (forms.has_kernels(x) and self.suits_kernels):
            return plain.batch_norm(*arguments, self._batch_momentum(x, size), self.eps)
        y, statistics = operators.batch_norm(*arguments)
        if self.training:
            mean.copy_(statistics[-2])
            variance.copy_(statistics[-1])
        return y

    def _batch_momentum(self, x: Tensor, size: Tensor | None) -> float:
        """Return this batch's weight in the running statistics.

        If `momentum` is None, this also counts the batch in `num_batches_tracked`.
        """
        if not (self.training and self.track_running_stats):
            return 0.0
        if self.momentum is not None:
            return self.momentum
        if (len(x) if size is None else size.sum()) <= 1:
            return 0.0
        return 1 / int(self.num_batches_tracked.add_(1))


def moments(x: Tensor, size: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Return the number of copies, and each column's mean and variance over them, in float64."""
    x = full_precision(x.detach())
    size = x.new_ones(len(x)) if size is None else size.to(x.dtype)
    if forms.eager_on_cpu(x):
        return cpu.moments(x, size)
    count = size.sum(dtype=torch.float64)
    fraction = (size / count.clamp(min=1))[:, None]
    mean = (fraction * x).sum(0)
    return count, mean.double(), (x - mean).square_().mul_(fraction).sum(0).double()
