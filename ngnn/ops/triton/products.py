"""Linear maps on a GPU that are too wide to fuse, and the precision of all GPU products."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.ops import forms
from ngnn.ops.operators import refuse_second_derivative
from ngnn.ops.triton import columns, product_kernels
from ngnn.ops.triton.columns import blocks, dense

DOWN, ACROSS, DEPTH = 128, 64, 32
"""The rows and columns of a program's output tile, and the terms that it sums in one step."""
HOPPER = 90
"""The compute capability whose tensor cores read shared memory. Other GPUs need smaller tiles to
fit their registers."""
NARROWEST = 32
"""A map with fewer inputs or outputs would leave most of a tile empty."""
FEW_ROWS = 8192
"""Up to this many rows, the backward kernels do extra work to save launches."""
PROGRAMS = 200
"""The computation of a matrix's gradient is split by rows until it has this many programs."""


@cache
def capability(device: torch.device) -> int:
    """Return the compute capability: 80 for sm_80, and so on. Triton's interpreter counts as 90."""
    major, minor = torch.cuda.get_device_capability(device) if device.type == "cuda" else (9, 0)
    return 10 * major + minor


def precision(device: torch.device) -> str:
    """Return Triton's name for the fastest product that meets torch's precision setting."""
    if capability(device) < 80:
        return "ieee"
    return "tf32" if forms.allows_tf32() else "tf32x3"


def suits_kernels(x: Tensor, matrix: Tensor) -> bool:
    """Return True if the map is in float32, and small enough for 32-bit offsets."""
    single = x.dtype == matrix.dtype == torch.float32
    fits = matrix.numel() > 0 and (len(x) + DOWN) * max(matrix.shape) < 2**31
    return single and fits and not torch.is_autocast_enabled(x.device.type)


def linear(x: Tensor, matrix: Tensor, shift: Tensor | None, relu: bool = False) -> Tensor:
    """Apply a linear map, and ReLU if `relu` is set.

    The choice of kernel ignores the number of rows, so that a row rounds alike in any batch.
    """
    if suits_kernels(x, matrix) and min(matrix.shape) >= NARROWEST:
        return WideMap.apply(x.contiguous(), matrix.contiguous(), dense(shift), relu)
    return _by_torch(x, matrix, shift, relu)


def _by_torch(x: Tensor, matrix: Tensor, shift: Tensor | None, relu: bool) -> Tensor:
    y = nn.functional.linear(x, matrix, shift)
    return y.relu_() if relu else y


class WideMap(torch.autograd.Function):
    """A linear map computed as three TF32 products, which together are as accurate as float32.

    It falls back to torch if plain TF32 is allowed, or if the GPU has no TF32.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, shift: Tensor | None, relu: bool) -> Tensor:
        ctx.splits = precision(x.device) == "tf32x3"
        y = (_product if ctx.splits else _by_torch)(x, matrix, shift, relu)
        ctx.save_for_backward(x, matrix, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        x, matrix, y = ctx.saved_tensors
        grad = dense(grad if y is None else torch.ops.aten.threshold_backward(grad, y, 0))
        (for_x, for_matrix, for_shift, _), few = ctx.needs_input_grad, len(x) <= FEW_ROWS
        grad_x = grad_matrix = grad_shift = None
        if for_x and ctx.splits:
            grad_x = _product(grad, matrix.T if few else matrix.T.contiguous(), None, False)
        elif for_x:
            grad_x = grad @ matrix
        if for_matrix and ctx.splits:
            grad_matrix, grad_shift = _parameter_gradients(grad, x, for_shift and few)
        elif for_matrix:
            grad_matrix = grad.T @ x
        if for_shift and grad_shift is None:
            grad_shift = columns.column_sums(grad)
        return grad_x, grad_matrix, grad_shift, None


def _depth(x: Tensor) -> int:
    """Return the terms to sum in one step. Odd widths load less efficiently, so they get fewer."""
    return DEPTH if capability(x.device) == HOPPER and x.shape[1] % 2 == 0 else DEPTH // 2


def _product(x: Tensor, matrix: Tensor, shift: Tensor | None, relu: bool) -> Tensor:
    """Compute `x @ matrix.T + shift`. Either `matrix` or its transpose must be contiguous."""
    rows, (n, k), transposed = len(x), matrix.shape, not matrix.is_contiguous()
    y, programs = x.new_empty(rows, n), max(blocks(rows, DOWN), 1) * blocks(n, ACROSS)
    product_kernels.wide_map[(programs,)](
        y, x, matrix, shift, rows, transposed, relu, k, n, DOWN, ACROSS, _depth(x)
    )
    return y


def _parameter_gradients(grad: Tensor, x: Tensor, shifted: bool) -> tuple[Tensor, Tensor | None]:
    (rows, n), k = grad.shape, x.shape[1]
    down, across = blocks(n, DOWN), blocks(k, ACROSS)
    wanted = 1 << (blocks(PROGRAMS, down * across) - 1).bit_length()
    parts = max(min(wanted, blocks(rows, DOWN)), 1)
    sums = x.new_empty(parts, n * k + n * shifted)
    product_kernels.wide_matrix_gradient[down, across, parts](
        sums, grad, x, rows, shifted, k, n, DOWN, ACROSS, _depth(x)
    )
    total = columns.joined(sums)
    return total[: n * k].view(n, k), total[n * k :] if shifted else None
