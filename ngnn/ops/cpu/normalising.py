"""Batch norm on a CPU: from tensors to the kernels' arrays and back."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ngnn.ops.cpu import norm_kernels as kernels
from ngnn.ops.cpu.process import array, optional, threads

NOT_MEASURED = np.empty(0), np.empty(0), 0.0


def moments(x: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    absent = optional(None, values := array(x), 2)
    mean, variance, count = kernels.moments(values, array(size), absent, absent, threads())
    return (
        torch.tensor(count, dtype=torch.float64),
        torch.from_numpy(mean),
        torch.from_numpy(variance),
    )


def batch_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    size: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    training: bool,
    relu: bool,
) -> tuple[Tensor, Tensor]:
    values, parts, measured = array(x), threads(), NOT_MEASURED
    if training:
        absent = optional(None, values, 2)
        measured = kernels.moments(values, optional(size, values), absent, absent, parts)
    running = running_mean.numpy(), running_var.numpy()
    terms = kernels.statistics(
        *measured, array(weight), array(bias), optional(None, values), *running
    )
    out = x.new_empty(x.shape)
    kernels.normalise(out.numpy(), values, terms, _floor(relu))
    return out, torch.from_numpy(terms)


def batch_norm_gradients(
    grad: Tensor, x: Tensor, size: Tensor | None, statistics: Tensor, relu: bool
) -> tuple[Tensor, Tensor, Tensor]:
    g, values, terms, floor = array(grad), array(x), statistics.numpy(), _floor(relu)
    sums = kernels.gradient_sums(g, values, terms, floor, threads())
    grad_x, absent = x.new_empty(x.shape), optional(None, g, 2)
    kernels.input_gradient(
        grad_x.numpy(),
        g,
        values,
        optional(size, g),
        terms,
        floor,
        sums[3:],
        absent,
        absent,
        threads(),
    )
    return grad_x, torch.from_numpy(sums[1]), torch.from_numpy(sums[0])


def can_fuse(x: Tensor, matrix: Tensor) -> bool:
    small = matrix.numel() <= kernels.LARGEST_MATRIX
    return small and x.dtype == matrix.dtype and not torch.is_autocast_enabled("cpu")


class LinearNorm(torch.autograd.Function):
    """A linear map, then batch norm in training. The map's `shift` cancels against the mean, so it
    is never added to the rows."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        matrix: Tensor,
        shift: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        size: Tensor | None,
        running: tuple[Tensor, Tensor],
        relu: bool,
    ) -> Tensor:
        x, out = (inputs.new_empty(len(inputs), len(matrix)) for _ in range(2))
        values, mean, variance = x.numpy(), running[0].numpy(), running[1].numpy()
        ctx.size, ctx.matrix, ctx.floor = optional(size, values), array(matrix), _floor(relu)
        measured = kernels.moments(values, ctx.size, array(inputs), ctx.matrix.T.copy(), threads())
        own = weight.numpy(), bias.numpy(), optional(shift, values), mean, variance
        ctx.terms = kernels.statistics(*measured, *own)
        mean[:], variance[:] = ctx.terms[-2:]
        kernels.normalise(out.numpy(), values, ctx.terms, ctx.floor)
        ctx.save_for_backward(inputs, x)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, x = ctx.saved_tensors
        g, values, grad_inputs = array(grad), x.numpy(), inputs.new_empty(inputs.shape)
        sums = kernels.gradient_sums(g, values, ctx.terms, ctx.floor, threads())
        grad_matrix = kernels.input_gradient(
            *(grad_inputs.numpy(), g, values, ctx.size, ctx.terms, ctx.floor),
            *(sums[3:], array(inputs), ctx.matrix, threads()),
        )
        grad_bias, grad_weight, grad_shift = map(torch.from_numpy, sums[:3])
        grad_shift = grad_shift if ctx.needs_input_grad[2] else None  # type: ignore[assignment]
        return (
            grad_inputs,
            torch.from_numpy(grad_matrix),
            grad_shift,
            grad_weight,
            grad_bias,
            None,
            None,
            None,
        )


def _floor(relu: bool) -> float:
    return 0.0 if relu else -np.inf
