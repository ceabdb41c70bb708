"""Batch norm in which a row stands for as many copies as its size says."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.ops import norm_kernels, runtime
from ngnn.ops.runtime import array, full_precision

EPSILON, MOMENTUM = 1e-5, 0.1


class BatchNorm(nn.Module):
    """Equal to `torch.nn.BatchNorm1d` on the rows repeated `size` times, then to ReLU if asked.

    A training batch of fewer than two copies has no variance and uses the running statistics.
    """

    running_mean: Tensor
    running_var: Tensor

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
        x = full_precision(x)
        size = None if size is None else size.to(x.dtype)
        if runtime.tuned(x):
            return _FusedNorm.apply(x, None, None, self.weight, self.bias, size, self)
        if not self.training or (size is None and len(x) != 1):
            statistics = self.running_mean, self.running_var
            y = nn.functional.batch_norm(
                x, *statistics, self.weight, self.bias, self.training, MOMENTUM, EPSILON
            )
        else:
            size = x.new_ones(1) if size is None else size
            y = _WeightedNorm.apply(x, self.weight, self.bias, size, self)
        return y.relu_() if self.relu else y

    def after(self, linear: nn.Linear, x: Tensor, size: Tensor | None = None) -> Tensor:
        """`self(linear(x), size)`, with fewer passes over the rows where the map is small."""
        small = linear.weight.numel() <= norm_kernels.LARGEST_MATRIX
        if not (self.training and small and runtime.tuned(x)) or torch.is_autocast_enabled("cpu"):
            return self(linear(x), size)
        size = None if size is None else size.to(x.dtype)
        return _FusedNorm.apply(x, linear.weight, linear.bias, self.weight, self.bias, size, self)


def moments(x: Tensor, size: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The number of copies, and each column's mean and variance over them, in float64."""
    x = full_precision(x.detach())
    size = x.new_ones(len(x)) if size is None else size.to(x.dtype)
    if runtime.tuned(x):
        absent = np.empty((0, 0), array(size).dtype)
        found = norm_kernels.moments(array(x), array(size), absent, absent, runtime.threads())
        mean, variance, count = (torch.as_tensor(each, dtype=torch.float64) for each in found)
        return count, mean, variance
    count = size.sum(dtype=torch.float64)
    share = (size / count.clamp(min=1))[:, None]
    mean = (share * x).sum(0)
    return count, mean.double(), (x - mean).square_().mul_(share).sum(0).double()


class _WeightedNorm(torch.autograd.Function):
    """The form in plain torch. Autograd's own gradient would take three times as many passes."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, size: Tensor, norm: BatchNorm
    ) -> Tensor:
        total = size.sum()
        enough = total > 1  # stays a tensor, so that a GPU need not wait for the host
        share = (size / total).where(enough, 0)[:, None]
        mean = (share * x).sum(0).where(enough, norm.running_mean)
        centred = x - mean
        variance = centred.square().mul_(share).sum(0).where(enough, norm.running_var)
        norm.running_mean.lerp_(mean, MOMENTUM)
        norm.running_var.lerp_(variance * (total / (total - 1)).where(enough, 1), MOMENTUM)
        inverse_std = (variance + EPSILON).rsqrt()
        gain = weight * inverse_std
        ctx.save_for_backward(centred, share, inverse_std, gain)
        return torch.addcmul(bias, centred, gain)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        centred, share, inverse_std, gain = ctx.saved_tensors
        grad_bias, grad_weight = grad.sum(0), (grad * centred).sum(0) * inverse_std
        through_statistics = torch.addcmul(grad_bias, centred, grad_weight * inverse_std)
        grad_x = torch.addcmul(grad, share, through_statistics, value=-1).mul_(gain)
        return grad_x, grad_weight, grad_bias, None, None


class _FusedNorm(torch.autograd.Function):
    """The linear map's `shift` cancels against the mean, so it is never added to the rows."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        matrix: Tensor | None,
        shift: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        size: Tensor | None,
        norm: BatchNorm,
    ) -> Tensor:
        x = inputs if matrix is None else inputs.new_empty(len(inputs), len(matrix))
        values, parts = array(x), runtime.threads()
        ctx.size = np.empty(0, values.dtype) if size is None else array(size)
        ctx.matrix = np.empty((0, 0), values.dtype) if matrix is None else array(matrix)
        offset = 0 if shift is None else array(shift)
        running_mean, running_var = norm.running_mean.numpy(), norm.running_var.numpy()
        total = 0.0
        if norm.training:
            factors = array(inputs), ctx.matrix.T.copy()
            mean, variance, total = norm_kernels.moments(values, ctx.size, *factors, parts)
        if total > 1:
            running_mean += MOMENTUM * (mean + offset - running_mean)
            running_var += MOMENTUM * (variance * (total / (total - 1)) - running_var)
        else:
            mean, variance = running_mean - offset, running_var
        ctx.share = 1 / total if total > 1 else 0.0
        ctx.inverse_std = (variance + EPSILON) ** -0.5
        ctx.terms = np.array([mean, array(weight) * ctx.inverse_std, array(bias)], values.dtype)
        ctx.floor = 0.0 if norm.relu else -np.inf
        ctx.save_for_backward(inputs, x)
        out = x.new_empty(x.shape)
        norm_kernels.normalise(out.numpy(), values, ctx.terms, ctx.floor)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, x), parts = ctx.saved_tensors, runtime.threads()
        g, values, gain = array(grad), array(x), ctx.terms[1]
        sums = norm_kernels.gradient_sums(g, values, ctx.terms, ctx.floor, parts)
        grad_bias, centred = sums.sum(0)
        grad_weight = centred * ctx.inverse_std
        through_statistics = np.array([grad_bias, grad_weight * ctx.inverse_std]) * gain * ctx.share
        grad_inputs = inputs.new_empty(inputs.shape)
        grad_matrix = np.zeros((parts, *ctx.matrix.shape))
        norm_kernels.input_gradient(
            *(grad_inputs.numpy(), g, values, ctx.size, ctx.terms, ctx.floor),
            *(through_statistics.astype(g.dtype), array(inputs), ctx.matrix, grad_matrix),
        )
        grad_shift = grad_bias * (0 if ctx.share else gain)
        others = zip(
            (grad_matrix.sum(0), grad_shift, grad_weight, grad_bias),
            ctx.needs_input_grad[1:],
            strict=False,
        )
        grads = [
            torch.from_numpy(each.astype(g.dtype)) if needed else None for each, needed in others
        ]
        return grad_inputs, *grads, None, None
