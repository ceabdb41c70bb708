"""The products of each subgraph's matrices on a GPU."""

from torch import Tensor

from ngnn.ops.triton.columns import TILE, blocks, dense, tile_columns
from ngnn.ops.triton.pair_kernels import pair_sums

NEITHER, LEFT, RIGHT = range(3)
"""The values of the kernel's `MODE`, which says which factor is transposed."""


def pair_product(left: Tensor, right: Tensor, places: Tensor) -> Tensor:
    return _product(left, right, places, NEITHER)


def pair_product_gradients(
    grad: Tensor, left: Tensor, right: Tensor, places: Tensor
) -> tuple[Tensor, Tensor]:
    grad = grad.contiguous()
    return _product(grad, right, places, RIGHT), _product(left, grad, places, LEFT)


def _product(left: Tensor, right: Tensor, places: Tensor, transposed: int) -> Tensor:
    (rows, width), out = left.shape, left.new_empty(left.shape)
    columns = tile_columns(width)
    tile_rows = TILE // 2 // columns  # a thread holds both factors beside its sums
    pair_sums[max(blocks(rows, tile_rows), 1), blocks(width, columns)](
        out, dense(left), dense(right), dense(places), rows, width, transposed, tile_rows, columns
    )
    return out
