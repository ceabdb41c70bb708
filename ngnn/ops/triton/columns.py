"""Batch norm on a GPU."""

from typing import Any

from torch import Tensor

from ngnn.ops.operators import NORM_STATISTICS
from ngnn.ops.triton import column_kernels as kernels

TILE = 2048
"""The numbers that a program holds at once: 16 for each of its threads."""
FEW_PARTS, MANY_PARTS = 8, 256
"""The programs that share a sum over few rows, and over many."""
JOINED_COLUMNS = 16


def tile_columns(width: int) -> int:
    return min(1 << (width - 1).bit_length(), 64)


def blocks(count: int, size: int) -> int:
    return -(-count // size)


def dense(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.contiguous()


def _tiling(x: Tensor) -> tuple[int, tuple[int, int], int, int]:
    """The parts of a sum, a tile's rows and columns, and the tiles down and across."""
    (rows, width), columns = x.shape, tile_columns(x.shape[1])
    down = max(blocks(rows, TILE // columns), 1)
    parts = MANY_PARTS if down > 4 * FEW_PARTS else FEW_PARTS
    return parts, (TILE // columns, columns), down, blocks(width, columns)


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
    (rows, width), (parts, tile, down, across), x = x.shape, _tiling(x), x.contiguous()
    out, terms, sums = x.new_empty(x.shape), x.new_empty(NORM_STATISTICS, width), None
    if training:
        sums = x.new_empty(3, parts, width)
        kernels.moments[parts, across](sums, x, dense(size), rows, width, parts, *tile)
    kernels.statistics[1, blocks(width, JOINED_COLUMNS)](
        terms, sums, weight, bias, running_mean, running_var, width, parts, JOINED_COLUMNS
    )
    kernels.normalise[down, across](out, x, terms, rows, width, relu, *tile)
    return out, terms


def batch_norm_gradients(
    grad: Tensor, x: Tensor, size: Tensor | None, statistics: Tensor, relu: bool
) -> tuple[Tensor, Tensor, Tensor]:
    (rows, width), (parts, tile, down, across) = x.shape, _tiling(x)
    grad_x, sums, inputs = (
        x.new_empty(x.shape),
        x.new_empty(2, parts, width),
        (dense(grad), dense(x)),
    )
    kernels.gradient_sums[parts, across](sums, *inputs, statistics, rows, width, relu, parts, *tile)
    grad_bias, grad_weight = (each.sum(0) for each in sums)
    kernels.input_gradient[down, across](
        grad_x, *inputs, dense(size), statistics, grad_bias, grad_weight, rows, width, relu, *tile
    )
    return grad_x, grad_weight, grad_bias
