"""Matrix products inside Numba kernels.

BLAS first copies both factors into its own layout. For a block of rows and a small matrix, that
takes as long as the product. This kernel keeps six rows of the result in registers instead.
"""

import numpy as np

from ngnn.ops.cpu.process import serial_kernel
from ngnn.ops.cpu.vectors import lanes, load, prefetch, store, zeros


@serial_kernel
def aligned(rows: int, width: int, like: np.ndarray) -> np.ndarray:
    """Return an uninitialised `[rows, width]` matrix that starts on a cache line."""
    flat = np.empty(rows * width + 64 // like.itemsize, like.dtype)
    start = (-np.int64(flat.ctypes.data)) % 64 // like.itemsize
    return flat[start : start + rows * width].reshape(rows, width)


@serial_kernel
def multiply(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    add: bool,
    upcoming: tuple[np.ndarray, np.ndarray],
) -> None:
    """Compute `out = left @ right`, or `out += left @ right` if `add` is set.

    Only `left` may be a transposed view. The `upcoming` arrays are prefetched meanwhile, so that
    memory access overlaps with the arithmetic.

    Shapes:
        left: `[rows, k]`
        right: `[k, columns]`
        out: `[rows, columns]`
    """
    tiles = max(-(-len(out) // 6) * -(-out.shape[1] // lanes(out)), 1)
    first, second = upcoming
    lines, more_lines = first.nbytes // 64, second.nbytes // 64
    step, fetched = -(-max(lines, more_lines) // tiles), 0
    last, at = len(out) - 1, np.uint64
    narrow = right.shape[1] == lanes(out)
    panel = right if narrow else aligned(len(right), lanes(out), out)
    for column in range(0, out.shape[1], lanes(out)):
        for k in range(0 if narrow else len(right)):  # pack rows, or they evict each other
            store(panel, k, 0, load(right, k, column))
        for r0 in range(0, len(out), 6):
            for ahead in range(fetched, min(fetched + step, lines)):
                prefetch(first, ahead)
            for ahead in range(fetched, min(fetched + step, more_lines)):
                prefetch(second, ahead)
            fetched += step
            # Past the last row, a tile repeats that row.
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            r4, r5 = min(r0 + 4, last), min(r0 + 5, last)
            t0 = t1 = t2 = t3 = t4 = t5 = zeros(out)
            for k in range(len(right)):
                line = load(panel, k, 0)
                t0 += line * left[at(r0), at(k)]
                t1 += line * left[at(r1), at(k)]
                t2 += line * left[at(r2), at(k)]
                t3 += line * left[at(r3), at(k)]
                t4 += line * left[at(r4), at(k)]
                t5 += line * left[at(r5), at(k)]
            if add:
                t0, t1 = t0 + load(out, r0, column), t1 + load(out, r1, column)
                t2, t3 = t2 + load(out, r2, column), t3 + load(out, r3, column)
                t4, t5 = t4 + load(out, r4, column), t5 + load(out, r5, column)
            store(out, r0, column, t0)
            store(out, r1, column, t1)
            store(out, r2, column, t2)
            store(out, r3, column, t3)
            store(out, r4, column, t4)
            store(out, r5, column, t5)
