"""Batch norm and fused chains on a CPU: wrappers that pass tensors to the Numba kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ngnn.ops.cpu import norm_kernels as kernels
from ngnn.ops.cpu.process import array, optional, threads

NO_FLOOR = np.nan
"""The `floor` that turns the ReLU off: every comparison with NaN is false."""

Observer = Callable[[Tensor, Tensor, Tensor], None]
"""A callback that gets the count, mean and variance of a batch norm's input."""


class Norm(NamedTuple):
    """The state of a batch norm that a stage of a chain needs, apart from its weight and bias."""

    running_mean: Tensor
    running_var: Tensor
    size: Tensor | None
    training: bool
    relu: bool
    observer: Observer | None


RELU = "relu"
"""Takes the place of a stage's `Norm` if only a ReLU follows the linear map."""


def _floor(relu: bool) -> float:
    return 0.0 if relu else NO_FLOOR


def _measure(
    x: np.ndarray, size: Tensor | None, wanted: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the columns' means and variances and the number of copies, if they are `wanted`."""
    absent = optional(None, x, 2)
    return kernels.forward(
        x, x, absent, NO_FLOOR, absent, absent, optional(size, x), wanted, threads()
    )


def moments(x: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return _as_tensors(*_measure(array(x), size, True))


def _as_tensors(
    mean: np.ndarray, variance: np.ndarray, count: float
) -> tuple[Tensor, Tensor, Tensor]:
    total = torch.tensor(count, dtype=torch.float64)
    return total, torch.from_numpy(mean), torch.from_numpy(variance)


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
    values, out = array(x), x.new_empty(x.shape)
    affine = array(weight), array(bias), optional(None, values)
    running = running_mean.numpy(), running_var.numpy()
    terms = kernels.statistics(*_measure(values, size, training), *affine, *running)
    kernels.normalise(out.numpy(), values, terms, _floor(relu))
    return out, torch.from_numpy(terms)


def batch_norm_gradients(
    grad: Tensor, x: Tensor, size: Tensor | None, statistics: Tensor, relu: bool
) -> tuple[Tensor, Tensor, Tensor]:
    g, values, norm = array(grad), array(x), (statistics.numpy(), _floor(relu))
    grads = kernels.norm_gradients(g, values, *norm, threads())
    grad_x, absent = x.new_empty(x.shape), optional(None, g, 2)
    no_map = absent, absent, NO_FLOOR, absent
    kernels.backward(grad_x.numpy(), g, values, optional(size, g), *norm, grads, *no_map, threads())
    return grad_x, torch.from_numpy(grads[1]), torch.from_numpy(grads[0])


def _shift_terms(shift: np.ndarray, width: int, like: np.ndarray) -> np.ndarray:
    """Return the `terms` of a norm that only adds `shift`, so that the kernels can apply a ReLU."""
    terms = np.zeros((7, width), like.dtype)
    terms[1], terms[2] = 1, shift if len(shift) else 0
    return terms


class Chain(torch.autograd.Function):
    """Runs fused stages on a CPU. A stage is a linear map followed by a batch norm or a ReLU.

    `norms` holds a `Norm` or `RELU` for each stage, or None if the last stage is a map alone.
    `parameters` holds four items for each stage: the map's weight (`matrix`) and bias (`shift`),
    and the norm's weight and bias. Before a norm, the shift cancels against the mean, so it is
    never added to the rows.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, norms: list[Any], *parameters: Any) -> Tensor:
        rows, parts, inputs = [x.contiguous()], threads(), array(x)
        absent = optional(None, inputs, 2)
        ctx.stages, before = [], (absent, NO_FLOOR)
        for number, norm in enumerate(norms):
            matrix, shift, weight, bias = parameters[4 * number : 4 * number + 4]
            rows.append(x.new_empty(x.shape[0], matrix.shape[0]))
            values, matrix, shift = rows[-1].numpy(), array(matrix), optional(shift, inputs)
            own = absent, NO_FLOOR
            if norm is RELU:
                norm, own = None, (_shift_terms(shift, len(matrix), inputs), 0.0)
                shift = optional(None, inputs)
            size = optional(norm.size if norm else None, inputs)
            added = absent if norm else shift[None]
            wanted = bool(norm and (norm.training or norm.observer))
            centre, spread, count = kernels.forward(
                values, inputs, *before, matrix.T.copy(), added, size, wanted, parts
            )
            if norm:
                if norm.observer:
                    shifted = centre + shift if len(shift) else centre
                    norm.observer(*_as_tensors(shifted, spread, count))
                measured = centre, spread, count if norm.training else 0.0
                mean, variance = norm.running_mean.numpy(), norm.running_var.numpy()
                terms = kernels.statistics(
                    *measured, weight.numpy(), bias.numpy(), shift, mean, variance
                )
                mean[:], variance[:], own = terms[5], terms[6], (terms, _floor(norm.relu))
            ctx.stages.append((size, own, before, matrix))
            inputs, before = values, own
        out = rows.pop() if norms[-1] is None else torch.empty_like(rows[-1])
        if norms[-1]:
            kernels.normalise(out.numpy(), inputs, *before)
        ctx.save_for_backward(*rows)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, parts, g = [x.numpy() for x in ctx.saved_tensors], threads(), array(grad)
        grads: list[np.ndarray | None] = []
        norm_grads = x = optional(None, g, 2)
        if len(rows) > len(ctx.stages):
            norm_grads = kernels.norm_gradients(g, x := rows.pop(), *ctx.stages[-1][1], parts)
        for size, own, before, matrix in reversed(ctx.stages):
            inputs = rows.pop()
            grad = grad.new_empty(
                len(inputs) if rows or ctx.needs_input_grad[0] else 0, inputs.shape[1]
            )
            arguments = grad.numpy(), g, x, size, *own, norm_grads, inputs, *before, matrix, parts
            grad_matrix, grad_shift, earlier = kernels.backward(*arguments)
            grads[:0] = (
                (grad_matrix, *norm_grads[2::-1])
                if len(norm_grads)
                else (grad_matrix, grad_shift, None, None)
            )
            g, x, norm_grads = grad.numpy(), inputs, earlier
        needed = zip(grads, ctx.needs_input_grad[2:], strict=True)
        grad_parameters = (torch.from_numpy(each) if wanted else None for each, wanted in needed)
        return grad if ctx.needs_input_grad[0] else None, None, *grad_parameters
