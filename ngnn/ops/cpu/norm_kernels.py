"""CPU kernels for batch norm over weighted rows, fused with a linear map before and ReLU after.

An empty `size` means ones, and an empty `matrix` means no linear map.
"""

import numpy as np
from numba import prange

from ngnn.ops.cpu.process import kernel, serial_kernel
from ngnn.ops.plain import EPSILON, MOMENTUM

BLOCK = 64
"""Rows that stay in the cache together. They are summed in their own precision, then in float64."""
LARGEST_MATRIX = 2**18 // BLOCK
"""For a product of more entries, OpenBLAS would start threads of its own."""


@kernel
def moments(
    x: np.ndarray, size: np.ndarray, inputs: np.ndarray, matrix: np.ndarray, parts: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Set `x` to `inputs @ matrix`; give its columns' mean and variance, and the total weight."""
    rows, width = x.shape
    one = x.dtype.type(1)
    sums, totals = np.empty((parts, 2, width)), np.empty(parts)
    for part in prange(parts):
        block = np.empty((2, width), x.dtype)
        low, high = rows * np.int64(part) // parts, rows * (np.int64(part) + 1) // parts
        for c in range(width):
            sums[part, 0, c] = sums[part, 1, c] = 0
        total = 0.0
        for start in range(low, high, BLOCK):
            stop = min(start + BLOCK, high)
            if len(matrix):
                np.dot(inputs[start:stop], matrix, x[start:stop])
            # Measuring from the block's first row avoids cancellation in low precision.
            for c in range(width):
                block[0, c] = block[1, c] = 0
            block_total = 0.0
            for r in range(start, stop):
                w = size[r] if len(size) else one
                block_total += w
                for c in range(width):
                    offset = x[r, c] - x[start, c]
                    block[0, c] += w * offset
                    block[1, c] += w * offset * offset
            for c in range(width):
                origin = np.float64(x[start, c])
                sums[part, 0, c] += block[0, c] + origin * block_total
                sums[part, 1, c] += block[1, c] + origin * (2 * block[0, c] + origin * block_total)
            total += block_total
        totals[part] = total
    for part in range(1, parts):
        totals[0] += totals[part]
        for c in range(width):
            sums[0, 0, c] += sums[part, 0, c]
            sums[0, 1, c] += sums[part, 1, c]
    mean, variance = np.empty(width), np.empty(width)
    for c in range(width):
        mean[c] = sums[0, 0, c] / max(totals[0], 1)
        variance[c] = max(sums[0, 1, c] / max(totals[0], 1) - mean[c] ** 2, 0)
    return mean, variance, totals[0]


@serial_kernel
def statistics(
    mean: np.ndarray,
    variance: np.ndarray,
    total: float,
    weight: np.ndarray,
    bias: np.ndarray,
    shift: np.ndarray,
    running_mean: np.ndarray,
    running_var: np.ndarray,
) -> np.ndarray:
    """The operator's second result, for rows to which `shift` has yet to be added."""
    terms = np.empty((7, len(weight)), weight.dtype)
    for c in range(len(weight)):
        offset = shift[c] if len(shift) else 0
        centre, spread, moved = running_mean[c] - offset, running_var[c], 0.0
        terms[6, c] = spread
        if total > 1:
            centre, spread = mean[c], variance[c]
            moved = MOMENTUM * (centre + offset - running_mean[c])
            terms[6, c] += MOMENTUM * (spread * total / (total - 1) - running_var[c])
        inverse_std = 1 / np.sqrt(spread + EPSILON)
        terms[0, c], terms[1, c], terms[2, c] = centre, weight[c] * inverse_std, bias[c]
        terms[3, c], terms[4, c] = inverse_std, 1 / total if total > 1 else 0
        terms[5, c] = running_mean[c] + moved
    return terms


@kernel
def normalise(out: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float) -> None:
    """`max((x - mean) * gain + bias, floor)`, with those three as the first rows of `terms`."""
    low = x.dtype.type(floor)
    for r in prange(len(x)):
        for c in range(x.shape[1]):
            y = (x[r, c] - terms[0, c]) * terms[1, c] + terms[2, c]
            out[r, c] = low if y <= low else y


@kernel
def gradient_sums(
    grad: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float, parts: int
) -> np.ndarray:
    """The gradients of bias, weight and shift, and what flows through the mean and the variance."""
    rows, width = x.shape
    zero, low = x.dtype.type(0), x.dtype.type(floor)
    sums = np.empty((parts, 2, width))
    for part in prange(parts):
        block = np.empty((2, width), x.dtype)
        high = rows * (np.int64(part) + 1) // parts
        for c in range(width):
            sums[part, 0, c] = sums[part, 1, c] = 0
        for start in range(rows * np.int64(part) // parts, high, BLOCK):
            for c in range(width):
                block[0, c] = block[1, c] = 0
            for r in range(start, min(start + BLOCK, high)):
                for c in range(width):
                    centred, g = x[r, c] - terms[0, c], grad[r, c]
                    g = zero if centred * terms[1, c] + terms[2, c] <= low else g
                    block[0, c] += g
                    block[1, c] += g * centred
            for c in range(width):
                sums[part, 0, c] += block[0, c]
                sums[part, 1, c] += block[1, c]
    found = np.empty((5, width), x.dtype)
    for c in range(width):
        for other in range(1, parts):
            sums[0, 0, c] += sums[other, 0, c]
            sums[0, 1, c] += sums[other, 1, c]
        gain, inverse_std, share = terms[1, c], terms[3, c], terms[4, c]
        grad_bias, grad_weight = sums[0, 0, c], sums[0, 1, c] * inverse_std
        found[0, c], found[1, c], found[2, c] = (
            grad_bias,
            grad_weight,
            0 if share else grad_bias * gain,
        )
        found[3, c], found[4, c] = (
            grad_bias * gain * share,
            grad_weight * inverse_std * gain * share,
        )
    return found


@kernel
def input_gradient(
    out: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    size: np.ndarray,
    terms: np.ndarray,
    floor: float,
    through_statistics: np.ndarray,
    inputs: np.ndarray,
    matrix: np.ndarray,
    parts: int,
) -> np.ndarray:
    """A row's own gradient, less its share by size of what flows through mean and variance.

    That goes on through `matrix`, whose own gradient is returned.
    """
    rows, width = x.shape
    grad_matrix = np.empty((parts, *matrix.shape))
    zero, one, low = x.dtype.type(0), x.dtype.type(1), x.dtype.type(floor)
    for part in prange(parts):
        scratch, product = np.empty((BLOCK, width), x.dtype), np.empty(matrix.shape, x.dtype)
        for c in range(len(matrix)):
            for k in range(matrix.shape[1]):
                grad_matrix[part, c, k] = 0
        high = rows * (np.int64(part) + 1) // parts
        for start in range(rows * np.int64(part) // parts, high, BLOCK):
            stop = min(start + BLOCK, high)
            grad_x = scratch[: stop - start] if len(matrix) else out[start:stop]
            for i in range(stop - start):
                r = np.uint64(start + i)
                w = size[r] if len(size) else one
                for c in range(width):
                    centred, g = x[r, c] - terms[0, c], grad[r, c]
                    g = zero if centred * terms[1, c] + terms[2, c] <= low else g
                    shared = through_statistics[0, c] + through_statistics[1, c] * centred
                    grad_x[i, c] = terms[1, c] * g - w * shared
            if len(matrix):
                np.dot(grad_x, matrix, out[start:stop])
                np.dot(grad_x.T, inputs[start:stop], product)
                for c in range(width):
                    for k in range(product.shape[1]):
                        grad_matrix[part, c, k] += product[c, k]
    total = np.empty(matrix.shape, x.dtype)
    for c in range(len(matrix)):
        for k in range(matrix.shape[1]):
            for other in range(1, parts):
                grad_matrix[0, c, k] += grad_matrix[other, c, k]
            total[c, k] = grad_matrix[0, c, k]
    return total
