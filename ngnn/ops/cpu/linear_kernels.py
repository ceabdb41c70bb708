"""CPU kernels for a narrow linear map. Each block of rows is read once and stays in the cache."""

import numpy as np
from numba import prange

from ngnn.ops.cpu.process import kernel

BLOCK = 32


@kernel
def map_rows(out: np.ndarray, x: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> None:
    """`x @ matrix + bias`, where an empty `bias` means none."""
    for block in prange(-(-len(x) // BLOCK)):
        start = BLOCK * np.int64(block)
        rows = out[start : start + BLOCK]
        np.dot(x[start : start + BLOCK], matrix, rows)
        for r in range(len(rows)):
            for c in range(len(bias)):
                rows[r, c] += bias[c]


@kernel
def gradients(
    grad_x: np.ndarray, grad_weight: np.ndarray, grad: np.ndarray, x: np.ndarray, weight: np.ndarray
) -> None:
    """Each thread adds to its own row of `grad_weight`. An empty `grad_x` is not wanted."""
    parts = len(grad_weight)
    for part in prange(parts):
        product, total = np.empty(weight.shape, x.dtype), grad_weight[part]
        high = len(x) * (np.int64(part) + 1) // parts
        for start in range(len(x) * np.int64(part) // parts, high, BLOCK):
            stop = min(start + BLOCK, high)
            if len(grad_x):
                np.dot(grad[start:stop], weight, grad_x[start:stop])
            np.dot(grad[start:stop].T, x[start:stop], product)
            for c in range(len(product)):
                for k in range(product.shape[1]):
                    total[c, k] += product[c, k]
