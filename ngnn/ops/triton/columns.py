"""Batch norm and other sums over the rows on a GPU."""

from typing import Any

import torch
from torch import Tensor

from ngnn.ops.operators import NORM_STATISTICS
from ngnn.ops.triton import column_kernels as kernels

TILE = 2048
"""The number of values that a program holds at once: 16 for each of its threads."""
FEW_PARTS, MANY_PARTS = 32, 256
"""The kernels that add up the parts of a sum are compiled for these two limits on their number."""
JOINED_COLUMNS = 16


def tile_columns(width: int) -> int:
    return min(1 << (width - 1).bit_length(), 64)


def blocks(count: int, size: int) -> int:
    return -(-count // size)


def dense(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.contiguous()


def _tiling(x: Tensor) -> tuple[int, tuple[int, int], int, int]:
    """Return the number of parts, a tile's shape, and the numbers of tiles down and across."""
    (rows, width), columns = x.shape, tile_columns(x.shape[1])
    down = max(blocks(rows, TILE // columns), 1)
    return min(down, MANY_PARTS), (TILE // columns, columns), down, blocks(width, columns)


def _room_for(parts: int) -> int:
    return FEW_PARTS if parts <= FEW_PARTS else MANY_PARTS


def joined(sums: Tensor) -> Tensor:
    """Return the sum of `[parts, length]` over its parts."""
    parts, length = sums.shape
    if parts == 1:
        return sums[0]
    out, room = sums.new_empty(length), _room_for(parts)
    columns = 2 * TILE // room
    kernels.join[(blocks(length, columns),)](out, sums, parts, length, room, columns)
    return out


def column_sums(x: Tensor) -> Tensor:
    (rows, width), (parts, tile, _, across) = x.shape, _tiling(x)
    kernels.partial_sums[parts, across](sums := x.new_empty(parts, width), x, rows, width, *tile)
    return joined(sums)


def measure(x: Tensor, size: Tensor | None) -> Tensor:
    """Return the count, mean and squared deviations of parts of the rows, `[3, parts, width]`."""
    (rows, width), (parts, tile, _, across) = x.shape, _tiling(x)
    sums = x.new_empty(3, parts, width)
    kernels.moments[parts, across](sums, x, dense(size), rows, width, *tile)
    return sums


def joined_moments(sums: Tensor, shift: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """Return the number of copies, and the columns' means and variances, in float64."""
    (_, parts, width), columns = sums.shape, JOINED_COLUMNS // 2
    out = sums.new_empty(3, width, dtype=torch.float64)
    kernels.joined_moments[1, blocks(width, columns)](
        out, sums, shift, parts, width, _room_for(parts), columns
    )
    return out[0, 0], out[1], out[2]


def statistics(
    x: Tensor,
    sums: Tensor | None,
    shift: Tensor | None,
    weight: Tensor,
    bias: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    update: bool,
) -> Tensor:
    """Return the terms that normalise `x + shift`. With `update`, update the running statistics."""
    width, parts = x.shape[1], 0 if sums is None else sums.shape[1]
    terms = x.new_empty(NORM_STATISTICS, width)
    kernels.statistics[1, blocks(width, JOINED_COLUMNS)](
        *(terms, sums, shift, weight, bias, running_mean, running_var, parts, width),
        *(update, _room_for(parts), JOINED_COLUMNS),
    )
    return terms


def normalised(x: Tensor, terms: Tensor, relu: bool) -> Tensor:
    out, (_, tile, down, across) = x.new_empty(x.shape), _tiling(x)
    kernels.normalise[down, across](out, x, terms, *x.shape, relu, *tile)
    return out


def norm_gradients(grad: Tensor, x: Tensor, terms: Tensor, relu: bool) -> Tensor:
    """Return the gradients of a norm's bias and weight, `[2, width]`."""
    (rows, width), (parts, tile, _, across) = x.shape, _tiling(x)
    sums = x.new_empty(parts, 2 * width)
    kernels.gradient_sums[parts, across](sums, grad, x, terms, rows, width, relu, *tile)
    return joined(sums).view(2, width)


def input_gradient(
    grad: Tensor,
    x: Tensor,
    size: Tensor | None,
    terms: Tensor,
    grad_norm: Tensor,
    relu: bool,
    grad_shift: Tensor | None = None,
) -> Tensor:
    """Return the gradient of a norm's input, and write its column sums to `grad_shift`."""
    out, (_, tile, down, across) = x.new_empty(x.shape), _tiling(x)
    kernels.input_gradient[down, across](
        out, grad_shift, grad, x, dense(size), terms, grad_norm, *x.shape, relu, *tile
    )
    return out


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
    x = x.contiguous()
    sums = measure(x, size) if training else None
    terms = statistics(x, sums, None, weight, bias, running_mean, running_var, update=False)
    return normalised(x, terms, relu), terms


def batch_norm_gradients(
    grad: Tensor, x: Tensor, size: Tensor | None, terms: Tensor, relu: bool
) -> tuple[Tensor, Tensor, Tensor]:
    grad, x = grad.contiguous(), x.contiguous()
    grad_norm = norm_gradients(grad, x, terms, relu)
    grad_x = input_gradient(grad, x, size, terms, grad_norm, relu)
    return grad_x, grad_norm[1].clone(), grad_norm[0]  # an operator's results must not alias
