"""CPU kernels for batch norm over weighted rows, fused with the linear maps on either side.

A stage normalises a block of its input by the `terms` of the stage before, maps it, and measures
the result, all while the block is in the cache. So only the maps' outputs are ever stored. What is
empty is absent: `size` means ones, and `terms`, `matrix` or `shift` no such step.
"""

import numpy as np
from numba import prange

from ngnn.ops.cpu.process import kernel, serial_kernel
from ngnn.ops.cpu.products import aligned, multiply
from ngnn.ops.cpu.vectors import lanes, load, store, where_at_most, zeros
from ngnn.ops.plain import EPSILON, MOMENTUM

BLOCK = 96
"""Rows that stay in the cache together. They are summed in their own precision, then in float64."""


@serial_kernel
def _normalise(out: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float) -> None:
    for c in range(0, x.shape[1], lanes(x)):
        mean, gain, bias = load(terms, 0, c), load(terms, 1, c), load(terms, 2, c)
        for r in range(len(x)):
            y = (load(x, r, c) - mean) * gain + bias
            store(out, r, c, where_at_most(y, floor, zeros(x), y))


@kernel
def normalise(out: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float) -> None:
    """`(x - mean) * gain + bias`, and 0 where that is at most `floor`."""
    for block in prange(-(-len(x) // BLOCK)):
        start = BLOCK * np.int64(block)
        _normalise(out[start : start + BLOCK], x[start : start + BLOCK], terms, floor)


@serial_kernel
def _add_moments(sums: np.ndarray, block: np.ndarray, x: np.ndarray, size: np.ndarray) -> float:
    """Measuring from the block's first row avoids cancellation in low precision."""
    total, one = 0.0, x.dtype.type(1)
    for r in range(len(x)):
        total += size[r] if len(size) else one
    for c in range(0, x.shape[1], lanes(x)):
        origin, first, second = load(x, 0, c), zeros(x), zeros(x)
        for r in range(len(x)):
            offset = load(x, r, c) - origin
            weighted = offset * (size[r] if len(size) else one)
            first, second = first + weighted, second + weighted * offset
        store(block, 0, c, first)
        store(block, 1, c, second)
    for c in range(x.shape[1]):
        start = np.float64(x[0, c])
        sums[0, c] += block[0, c] + start * total
        sums[1, c] += block[1, c] + start * (2 * block[0, c] + start * total)
    return total


@serial_kernel
def _forward_part(
    x: np.ndarray,
    inputs: np.ndarray,
    before: np.ndarray,
    floor: float,
    matrix: np.ndarray,
    shift: np.ndarray,
    size: np.ndarray,
    sums: np.ndarray,
) -> float:
    total, sums[:] = 0.0, 0
    block = np.empty((2, x.shape[1]), x.dtype)
    scratch = aligned(BLOCK if len(before) else 0, inputs.shape[1], x)
    for start in range(0, len(x), BLOCK):
        rows, factor = x[start : start + BLOCK], inputs[start : start + BLOCK]
        if len(before):
            _normalise(scratch, factor, before, floor)
            factor = scratch
        if len(matrix):
            following = slice(start + BLOCK, start + 2 * BLOCK)
            multiply(rows, factor, matrix, False, (inputs[following], x[following]))
        for c in range(0, shift.shape[1], lanes(x)):
            for r in range(len(rows)):
                store(rows, r, c, load(rows, r, c) + load(shift, 0, c))
        if len(sums):
            total += _add_moments(sums, block, rows, size[start : start + BLOCK])
    return total


@kernel
def forward(
    x: np.ndarray,
    inputs: np.ndarray,
    before: np.ndarray,
    floor: float,
    matrix: np.ndarray,
    shift: np.ndarray,
    size: np.ndarray,
    measure: bool,
    parts: int,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fill `x`, and give its columns' mean and variance and its total weight, if asked to."""
    rows, width = x.shape
    sums, totals = np.empty((parts, 2 * measure, width)), np.empty(parts)
    for part in prange(parts):
        own = slice(rows * np.int64(part) // parts, rows * (np.int64(part) + 1) // parts)
        totals[part] = _forward_part(
            x[own], inputs[own], before, floor, matrix, shift, size[own], sums[part]
        )
    return _mean_and_variance(sums, totals)


@serial_kernel
def _mean_and_variance(
    sums: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    width, total = sums.shape[2] if sums.shape[1] else 0, totals.sum()
    mean, variance = np.empty(width), np.empty(width)
    for c in range(width):
        mean[c] = sums[:, 0, c].sum() / max(total, 1)
        variance[c] = max(sums[:, 1, c].sum() / max(total, 1) - mean[c] ** 2, 0)
    return mean, variance, total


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


@serial_kernel
def _add_gradient_sums(
    sums: np.ndarray,
    block: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    terms: np.ndarray,
    floor: float,
) -> None:
    """Σ g and Σ g (x - mean), where g is `grad` wherever the ReLU lets it through."""
    for c in range(0, x.shape[1], lanes(x)):
        mean, gain, bias = load(terms, 0, c), load(terms, 1, c), load(terms, 2, c)
        first, second = zeros(x), zeros(x)
        for r in range(len(x)):
            centred = load(x, r, c) - mean
            g = where_at_most(centred * gain + bias, floor, zeros(x), load(grad, r, c))
            first, second = first + g, second + g * centred
        store(block, 0, c, first)
        store(block, 1, c, second)
    for c in range(x.shape[1]):
        sums[0, c] += block[0, c]
        sums[1, c] += block[1, c]


@serial_kernel
def _from_sums(sums: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The gradients of bias, weight and shift, and what flows through the mean and the variance."""
    found = np.empty((5, terms.shape[1]), terms.dtype)
    for c in range(terms.shape[1]):
        gain, inverse_std, share = terms[1, c], terms[3, c], terms[4, c]
        of_bias, of_weight = sums[:, 0, c].sum(), sums[:, 1, c].sum() * inverse_std
        found[0, c], found[1, c], found[2, c] = of_bias, of_weight, 0 if share else of_bias * gain
        found[3, c], found[4, c] = of_bias * gain * share, of_weight * inverse_std * gain * share
    return found


@serial_kernel
def _sums_part(
    sums: np.ndarray, grad: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float
) -> None:
    block, sums[:] = np.empty((2, x.shape[1]), x.dtype), 0
    for start in range(0, len(x), BLOCK):
        rows = slice(start, start + BLOCK)
        _add_gradient_sums(sums, block, grad[rows], x[rows], terms, floor)


@kernel
def norm_gradients(
    grad: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float, parts: int
) -> np.ndarray:
    sums = np.empty((parts, 2, x.shape[1]))
    for part in prange(parts):
        own = slice(len(x) * np.int64(part) // parts, len(x) * (np.int64(part) + 1) // parts)
        _sums_part(sums[part], grad[own], x[own], terms, floor)
    return _from_sums(sums, terms)


@serial_kernel
def _through_norm(
    out: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    size: np.ndarray,
    terms: np.ndarray,
    floor: float,
    found: np.ndarray,
) -> None:
    """A row's own gradient, less its share by size of what flows through mean and variance."""
    one = x.dtype.type(1)
    for c in range(0, x.shape[1], lanes(x)):
        mean, gain, bias = load(terms, 0, c), load(terms, 1, c), load(terms, 2, c)
        level, slope = load(found, 3, c), load(found, 4, c)
        for r in range(len(x)):
            centred = load(x, r, c) - mean
            g = where_at_most(centred * gain + bias, floor, zeros(x), load(grad, r, c))
            store(out, r, c, g * gain - (level + slope * centred) * (size[r] if len(size) else one))


@serial_kernel
def _backward_part(
    grad_inputs: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    size: np.ndarray,
    norm: tuple[np.ndarray, float, np.ndarray],
    inputs: np.ndarray,
    before: tuple[np.ndarray, float],
    matrix: np.ndarray,
    grad_map: np.ndarray,
    sums: np.ndarray,
) -> None:
    (terms, floor, found), (earlier, earlier_floor) = norm, before
    width, grad_map[:], sums[:] = grad.shape[1], 0, 0
    own, scratch = aligned(BLOCK, width, grad), aligned(BLOCK, inputs.shape[1], grad)
    block, column_sums = np.empty((2, inputs.shape[1]), grad.dtype), grad_map[-1:]
    of_matrix = aligned(inputs.shape[1], width, grad)
    of_matrix[:] = 0
    for start in range(0, len(grad), BLOCK):
        rows = slice(start, start + BLOCK)
        g, factor = grad[rows], inputs[rows]
        if len(terms):
            g = own[: len(g)] if len(matrix) else grad_inputs[rows]
            _through_norm(g, grad[rows], x[rows], size[rows], terms, floor, found)
        else:
            for c in range(0, width, lanes(g)):
                total = zeros(g)
                for r in range(len(g)):
                    total += load(g, r, c)
                store(column_sums, 0, c, load(column_sums, 0, c) + total)
        if not len(matrix):
            continue
        if len(earlier):
            _normalise(scratch, factor, earlier, earlier_floor)
            factor = scratch[: len(g)]
        following = slice(start + BLOCK, start + 2 * BLOCK)
        multiply(of_matrix, factor.T, g, True, (grad_inputs[rows], inputs[following]))
        if len(grad_inputs):
            multiply(grad_inputs[rows], g, matrix, False, (grad[following], x[following]))
        if len(earlier):
            _add_gradient_sums(sums, block, grad_inputs[rows], inputs[rows], earlier, earlier_floor)
    for r in range(len(of_matrix)):  # an assignment of arrays takes seconds to compile
        for c in range(0, width, lanes(grad)):
            store(grad_map, r, c, load(of_matrix, r, c))


@kernel
def backward(
    grad_inputs: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    size: np.ndarray,
    terms: np.ndarray,
    floor: float,
    found: np.ndarray,
    inputs: np.ndarray,
    earlier: np.ndarray,
    earlier_floor: float,
    matrix: np.ndarray,
    parts: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fill `grad_inputs`, unless it is empty. `found` is what `norm_gradients` gives for the stage.

    Gives the gradients of the matrix and, without a norm, of the shift; and `found` for the stage
    before.
    """
    rows, width = grad.shape
    grad_map = np.empty((parts, inputs.shape[1] + 1, width), grad.dtype)
    sums = np.empty((parts, 2, inputs.shape[1]))
    for part in prange(parts):
        own = slice(rows * np.int64(part) // parts, rows * (np.int64(part) + 1) // parts)
        _backward_part(
            grad_inputs[own], grad[own], x[own], size[own], (terms, floor, found), inputs[own],
            (earlier, earlier_floor), matrix, grad_map[part], sums[part],
        )  # fmt: skip
    return (*_joined(grad_map), _from_sums(sums, earlier))


@serial_kernel
def _joined(grad_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, rows, width = grad_map.shape
    of_matrix = np.empty((width, rows - 1), grad_map.dtype)
    for part in range(1, parts):
        for r in range(rows):
            for c in range(width):
                grad_map[0, r, c] += grad_map[part, r, c]
    for c in range(width):
        for r in range(rows - 1):
            of_matrix[c, r] = grad_map[0, r, c]
    return of_matrix, grad_map[0, rows - 1]
