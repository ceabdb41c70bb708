"""Linear maps with batch norms between them, which run in few passes over the rows."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.ops import forms
from ngnn.ops.cpu.normalising import RELU, Chain, Norm
from ngnn.ops.cpu.process import processor_has
from ngnn.ops.norm import BatchNorm

AMD = processor_has("sse4a")  # only AMD has it
LARGEST_MATRIX = 512 * 512 if AMD else 128 * 128
"""For maps of more entries, a library's products are the faster on a CPU."""
FEWEST_ROWS, FEWEST_PRODUCTS = 64, 2**21
"""From this size on, our kernel beats torch's on an AMD processor even without a norm to fuse."""

Stage = tuple[nn.Linear, BatchNorm | nn.ReLU | None, Tensor | None]
"""A map, the norm or the ReLU that follows it, and the rows' sizes for a norm."""


def can_chain(x: Tensor, matrix: Tensor) -> bool:
    if not forms.eager_on_cpu(x):
        fits = x.dim() == 2 and matrix.dtype in (torch.float32, torch.float64)
        return fits and forms.eager_on_gpu(x)
    fits = x.dim() == 2 and x.dtype == matrix.dtype and matrix.numel() <= LARGEST_MATRIX
    return fits and not torch.is_autocast_enabled("cpu")


def worth_chaining(x: Tensor, matrix: Tensor) -> bool:
    """Return whether a map that no norm follows is faster as a chain than in torch."""
    if forms.eager_on_cpu(x):
        large = x.dim() == 2 and (rows := x.shape[0]) >= FEWEST_ROWS
        return AMD and large and rows * matrix.numel() >= FEWEST_PRODUCTS and can_chain(x, matrix)
    return can_chain(x, matrix)


def chain(stages: Sequence[Stage], x: Tensor) -> Tensor:
    """Run the stages on `x`. Only the last may be a map alone."""
    norms: list[Norm | str | None] = []
    parameters: list[Tensor | None] = []
    rows, width = x.shape
    for linear, norm, size in stages:
        if linear.in_features != width or (size is not None and size.shape != (rows,)):
            raise ValueError(  # the kernels check no bounds
                f"Expected [rows, {linear.in_features}] and a size for each, not {list(x.shape)}."
            )
        width = linear.out_features
        if not isinstance(norm, BatchNorm):
            norms.append(None if norm is None else RELU)
            parameters += linear.weight, linear.bias, None, None
        elif norm.weight.shape != (width,):
            raise ValueError(f"A batch norm of width {len(norm.weight)} follows a map to {width}.")
        else:
            size = None if size is None else size.to(linear.weight.dtype)
            statistics = norm.running_mean, norm.running_var
            norms.append(Norm(*statistics, size, norm.training, norm.relu, norm.observer))
            parameters += linear.weight, linear.bias, norm.weight, norm.bias
    return run_stages(x, norms, *parameters)


def run_stages(x: Tensor, norms: list[Any], *parameters: Tensor | None) -> Tensor:
    """Give the arguments of `Chain`, whose shapes have been checked, to the device's kernels."""
    if forms.eager_on_cpu(x):
        return Chain.apply(x, norms, *parameters)
    return forms.gpu_chains().chain(x, norms, *parameters)
