"""Linear maps on a GPU that are too wide to fuse, and how precisely all maps multiply."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.ops import forms
from ngnn.ops.triton import columns, product_kernels
from ngnn.ops.triton.columns import blocks, dense

TILE = 128, 64, 32
"""The rows and columns of a program's result, and the terms that it adds at a time."""
NARROWEST = 32
"""A map with fewer inputs or outputs would leave most of a tile empty."""
PROGRAMS = 200
"""A matrix's gradient is split by rows until it has this many programs."""


@cache
def capability(device: torch.device) -> int:
    """Return 80 for sm_80, and so on. Triton's interpreter plays an sm_90."""
    major, minor = torch.cuda.get_device_capability(device) if device.type == "cuda" else (9, 0)
    return 10 * major + minor


def precision(device: torch.device) -> str:
    """Return Triton's name for the fastest products that are as accurate as torch is told to be."""
    if capability(device) < 80:
        return "ieee"
    return "tf32" if forms.allows_tf32() else "tf32x3"


def suits_kernels(x: Tensor, matrix: Tensor) -> bool:
    """Return whether the map is in float32, and small enough for offsets of 32 bits."""
    single = x.dtype == matrix.dtype == torch.float32
    fits = matrix.numel() > 0 and (len(x) + TILE[0]) * max(matrix.shape) < 2**31
    return single and fits and not torch.is_autocast_enabled(x.device.type)


def linear(x: Tensor, matrix: Tensor, shift: Tensor | None) -> Tensor:
    """The path does not depend on the number of rows, so that a row rounds alike in any batch."""
    if suits_kernels(x, matrix) and min(matrix.shape) >= NARROWEST:
        return WideMap.apply(x.contiguous(), matrix, shift)
    return nn.functional.linear(x, matrix, shift)


def refuse_second_derivative() -> None:
    if torch.is_grad_enabled():  # the kernels would silently leave those terms out
        raise RuntimeError("ngnn's operators have no second derivative.")


class WideMap(torch.autograd.Function):
    """A linear map by three TF32 products, which together are as accurate as float32.

    Torch multiplies where plain TF32 is allowed, and on a GPU without it.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, shift: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.splits = precision(x.device) == "tf32x3"
        return (_product if ctx.splits else nn.functional.linear)(x, matrix, shift)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        (x, matrix), grad = ctx.saved_tensors, grad.contiguous()
        for_x, for_matrix, for_shift = ctx.needs_input_grad
        grad_x = grad_matrix = None
        if for_x:
            grad_x = _product(grad, matrix.T, None) if ctx.splits else grad @ matrix
        if for_matrix:
            grad_matrix = _matrix_gradient(grad, x) if ctx.splits else grad.T @ x
        return grad_x, grad_matrix, columns.column_sums(grad) if for_shift else None


def _product(x: Tensor, matrix: Tensor, shift: Tensor | None) -> Tensor:
    rows, (n, k) = len(x), matrix.shape
    y, programs = x.new_empty(rows, n), max(blocks(rows, TILE[0]), 1) * blocks(n, TILE[1])
    product_kernels.wide_map[(programs,)](y, x, dense(matrix), dense(shift), rows, k, n, *TILE)
    return y


def _matrix_gradient(grad: Tensor, x: Tensor) -> Tensor:
    (rows, n), k = grad.shape, x.shape[1]
    down, across = blocks(n, TILE[0]), blocks(k, TILE[1])
    wanted = 1 << (blocks(PROGRAMS, down * across) - 1).bit_length()
    parts = max(min(wanted, blocks(rows, TILE[0])), 1)
    sums = x.new_empty(parts, n * k)
    product_kernels.wide_matrix_gradient[down, across, parts](sums, grad, x, rows, k, n, *TILE)
    return columns.joined(sums).view(n, k)
