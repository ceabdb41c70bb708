"""Multiplies tiles of rows by different matrices, as edge-conditioned convolution needs."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from ngnn.ops import forms
from ngnn.ops.cpu.process import array, kernel, threads
from ngnn.ops.cpu.products import multiply
from ngnn.ops.sparse import Grouping


def map_tiles(tiles: Tensor, matrices: Tensor, choice: Grouping) -> Tensor:
    """Compute `tiles[t] @ matrices[choice.index[t]]` for each tile `t`.

    The tiles must be sorted by their matrix.

    Shapes:
        tiles: `[tiles, rows, in]`
        matrices: `[matrices, in, out]`
        output: `[tiles, rows, out]`
    """
    fits = tiles.dtype == matrices.dtype and tiles.shape[2] == matrices.shape[1]
    if (
        fits
        and forms.eager_on_cpu(tiles)
        and (len(tiles), len(matrices)) == (len(choice.index), choice.num_groups)
    ):
        return _MapTiles.apply(tiles, matrices, choice.ptr)
    return tiles @ choice.spread(matrices.flatten(1)).unflatten(1, matrices.shape[1:])


class _MapTiles(torch.autograd.Function):
    """The CPU's `map_tiles`, which avoids copying a matrix for each tile."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, matrices: Tensor, ptr: Tensor) -> Tensor:
        ctx.save_for_backward(tiles, matrices)
        ctx.ptr = ptr.numpy() * tiles.shape[1]
        out = tiles.new_empty(*tiles.shape[:2], matrices.shape[2])
        threads()
        out[ctx.ptr[-1] // tiles.shape[1] :] = 0  # padding has no matrix
        _forward(out.flatten(0, 1).numpy(), array(tiles.flatten(0, 1)), array(matrices), ctx.ptr)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        tiles, matrices = ctx.saved_tensors
        grad_tiles, grad_matrices = tiles.new_empty(tiles.shape), matrices.new_empty(matrices.shape)
        grad_tiles[ctx.ptr[-1] // tiles.shape[1] :] = 0
        rows = (array(each.flatten(0, 1)) for each in (grad_tiles, grad, tiles))
        _backward(*rows, grad_matrices.numpy(), array(matrices), ctx.ptr)
        return grad_tiles, grad_matrices, None


@kernel
def _forward(out: np.ndarray, x: np.ndarray, matrices: np.ndarray, ptr: np.ndarray) -> None:
    """Multiply the rows `ptr[k]:ptr[k + 1]` of `x` by `matrices[k]`, into those rows of `out`."""
    for kind in prange(len(matrices)):
        rows = slice(ptr[kind], ptr[kind + 1])
        following = (np.int64(kind) + 1) % len(matrices)
        multiply(out[rows], x[rows], matrices[kind], False, (matrices[following], out[rows]))


@kernel
def _backward(
    grad_x: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    grad_matrices: np.ndarray,
    matrices: np.ndarray,
    ptr: np.ndarray,
) -> None:
    """Fill `grad_x` and `grad_matrices` with the gradients of `_forward`."""
    for kind in prange(len(matrices)):
        rows = slice(ptr[kind], ptr[kind + 1])
        multiply(grad_matrices[kind], x[rows].T, grad[rows], False, (matrices[kind], grad_x[rows]))
        multiply(grad_x[rows], grad[rows], matrices[kind].T.copy(), False, (x[:0], x[:0]))
