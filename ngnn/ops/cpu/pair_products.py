"""The products of each subgraph's matrices on a CPU, vectorised over the channels."""

import numpy as np
from numba import prange
from torch import Tensor

from ngnn.ops.cpu.process import array, kernel, serial_kernel, threads
from ngnn.ops.cpu.vectors import lanes, load, store, zeros

STRIP = 3
"""The number of matrix rows that are computed together."""


def pair_product(left: Tensor, right: Tensor, places: Tensor) -> Tensor:
    return _product(left, right, places, False, False)


def pair_product_gradients(
    grad: Tensor, left: Tensor, right: Tensor, places: Tensor
) -> tuple[Tensor, Tensor]:
    grad = grad.contiguous()
    return _product(grad, right, places, False, True), _product(left, grad, places, True, False)


def _product(left: Tensor, right: Tensor, places: Tensor, *transposed: bool) -> Tensor:
    out = left.new_empty(left.shape)
    threads()
    _strips(out.numpy(), array(left), array(right), array(places), *transposed)
    return out


@kernel
def _strips(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    places: np.ndarray,
    left_transposed: bool,
    right_transposed: bool,
) -> None:
    """Write each matrix's product to `out`, one strip of rows at a time, and 0 to padding.

    `out`, `left` and `right` are `[entries, channels]`, and `places` is `Matrices.places`.
    """
    for row in prange(len(out)):
        u, v, n = np.int64(places[row, 0]), places[row, 1], np.int64(places[row, 2])
        if n == 0:
            out[row] = 0
        elif v == 0 and u % STRIP == 0:
            first = np.int64(row) - u * n
            _strip(out, left, right, first, u, n, left_transposed, right_transposed)


@serial_kernel
def _strip(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    first: int,
    u0: int,
    n: int,
    left_transposed: bool,
    right_transposed: bool,
) -> None:
    """Compute rows `u0:u0 + 3` of the n by n matrix at entry `first`, two columns at a time."""
    left_u, left_w = (1, n) if left_transposed else (n, 1)
    right_w, right_v = (1, n) if right_transposed else (n, 1)
    # Past the last row or column, a tile repeats it.
    u1, u2 = min(u0 + 1, n - 1), min(u0 + 2, n - 1)
    for channel in range(0, out.shape[1], lanes(out)):
        for v0 in range(0, n, 2):
            v1 = min(v0 + 1, n - 1)
            t00 = t01 = t10 = t11 = t20 = t21 = zeros(out)
            for w in range(n):
                in_left, in_right = first + w * left_w, first + w * right_w
                b0 = load(right, in_right + v0 * right_v, channel)
                b1 = load(right, in_right + v1 * right_v, channel)
                a = load(left, in_left + u0 * left_u, channel)
                t00, t01 = t00 + a * b0, t01 + a * b1
                a = load(left, in_left + u1 * left_u, channel)
                t10, t11 = t10 + a * b0, t11 + a * b1
                a = load(left, in_left + u2 * left_u, channel)
                t20, t21 = t20 + a * b0, t21 + a * b1
            store(out, first + u0 * n + v0, channel, t00)
            store(out, first + u0 * n + v1, channel, t01)
            store(out, first + u1 * n + v0, channel, t10)
            store(out, first + u1 * n + v1, channel, t11)
            store(out, first + u2 * n + v0, channel, t20)
            store(out, first + u2 * n + v1, channel, t21)
