"""Chains: runs of linear maps, batch norms and ReLUs that are fused into few passes over rows."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.ops import forms
from ngnn.ops.cpu.normalising import RELU, Chain, Norm
from ngnn.ops.cpu.process import processor_has
from ngnn.ops.norm import BatchNorm

AMD = processor_has("sse4a")  # only AMD processors have this instruction set
MAX_MATRIX_ENTRIES = 512 * 512 if AMD else 128 * 128
"""On a CPU, BLAS is faster than our kernel for a weight matrix with more entries than this."""
MIN_ROWS, MIN_PRODUCTS = 64, 2**21
"""On an AMD processor, our kernel beats torch's from this size on, even with no norm to fuse."""

Stage = tuple[nn.Linear, BatchNorm | nn.ReLU | None, Tensor | None]
"""A linear map, the norm or ReLU that follows it, and the row sizes for that norm."""


def can_chain(x: Tensor, matrix: Tensor) -> bool:
    """Return True if the fused kernels support this input and weight matrix."""
    if not forms.eager_on_cpu(x):
        fits = x.dim() == 2 and matrix.dtype in (torch.float32, torch.float64)
        return fits and forms.eager_on_gpu(x)
    fits = x.dim() == 2 and x.dtype == matrix.dtype and matrix.numel() <= MAX_MATRIX_ENTRIES
    return fits and not torch.is_autocast_enabled("cpu")


def worth_chaining(x: Tensor, matrix: Tensor) -> bool:
    """Return True if a linear map with no norm after it is faster as a chain than in torch."""
    if forms.eager_on_cpu(x):
        large = x.dim() == 2 and (rows := x.shape[0]) >= MIN_ROWS
        return AMD and large and rows * matrix.numel() >= MIN_PRODUCTS and can_chain(x, matrix)
    return can_chain(x, matrix)


def chain(stages: Sequence[Stage], x: Tensor) -> Tensor:
    """Check the shapes, and run the stages on `x`. Only the last may lack a norm or ReLU."""
    norms: list[Norm | str | None] = []
    parameters: list[Tensor | None] = []
    rows, width = x.shape
    for linear, norm, size in stages:
        if linear.in_features != width or (size is not None and size.shape != (rows,)):
            raise ValueError(  # the kernels check no bounds
                f"Expected [rows, {linear.in_features}] and one size per row, not {list(x.shape)}."
            )
        width = linear.out_features
        if not isinstance(norm, BatchNorm):
            norms.append(None if norm is None else RELU)
            parameters += linear.weight, linear.bias, None, None
        elif norm.weight.shape != (width,):
            raise ValueError(f"A batch norm of width {len(norm.weight)} got {width} channels.")
        else:
            size = None if size is None else size.to(linear.weight.dtype)
            statistics = norm.running_mean, norm.running_var
            norms.append(Norm(*statistics, size, norm.training, norm.relu, norm.observer))
            parameters += linear.weight, linear.bias, norm.weight, norm.bias
    return run_stages(x, norms, *parameters)


def run_stages(x: Tensor, norms: list[Any], *parameters: Tensor | None) -> Tensor:
    """Run the fused kernels of the device of `x`, on the already checked arguments of `Chain`."""
    if forms.eager_on_cpu(x):
        return Chain.apply(x, norms, *parameters)
    return forms.gpu_chains().chain(x, norms, *parameters)
