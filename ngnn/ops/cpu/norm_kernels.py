"""CPU kernels for batch norm over weighted rows, fused with the linear maps on either side.

A stage takes a block of rows, applies the previous stage's norm and its own linear map, and
accumulates the statistics of the result, all while the block is in the cache. So only the outputs
of the linear maps are ever stored.

The kernels use these names. An empty array stands for an absent argument.

- `inputs`, `[rows, in]`, and `x`, `[rows, width]`: the stage's input, and its linear map's output.
- `matrix` and `shift`: the linear map's weight and bias.
- `size`, `[rows]`: the weight of each row, or ones if absent.
- `terms`, `[7, width]`: the norm's statistics, as listed at `operators.NORM_STATISTICS`. `before`
  and `earlier` are those of the previous stage.
- `floor`: 0 if a ReLU follows the norm, and NaN otherwise.
- `parts`: the number of threads. Each takes one range of the rows.
"""

import numpy as np
from numba import prange

from ngnn.ops.cpu.process import kernel, serial_kernel
from ngnn.ops.cpu.products import aligned, multiply
from ngnn.ops.cpu.vectors import lanes, load, store, where_at_most, zeros
from ngnn.ops.plain import EPSILON, MOMENTUM

BLOCK = 96
"""The number of rows in a block. A block is summed in its own precision, and blocks in float64."""


@serial_kernel
def _normalise(out: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float) -> None:
    for c in range(0, x.shape[1], lanes(x)):
        mean, gain, bias = load(terms, 0, c), load(terms, 1, c), load(terms, 2, c)
        for r in range(len(x)):
            y = (load(x, r, c) - mean) * gain + bias
            store(out, r, c, where_at_most(y, floor, zeros(x), y))


@kernel
def normalise(out: np.ndarray, x: np.ndarray, terms: np.ndarray, floor: float) -> None:
    """Write `(x - mean) * gain + bias` to `out`, with 0 wherever that is at most `floor`."""
    for block in prange(-(-len(x) // BLOCK)):
        start = BLOCK * np.int64(block)
        _normalise(out[start : start + BLOCK], x[start : start + BLOCK], terms, floor)


@serial_kernel
def _add_moments(sums: np.ndarray, block: np.ndarray, x: np.ndarray, size: np.ndarray) -> float:
    """Add Σ size x and Σ size x² to `sums`, `[2, width]`, and return Σ size.

    Values are taken relative to the block's first row, which avoids cancellation in float32.
    """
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
    """Run `forward` on one thread's rows, and return their total weight."""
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
    """Compute `x = normalise(inputs, before, floor) @ matrix + shift`, with `matrix` `[in, width]`.

    Without a matrix, `x` is only read. If `measure` is set, return the means and variances of its
    columns, each `[width]`, and its total weight.
    """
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
    """Return the `terms` of a norm, `[7, width]`, from the moments of rows that lack `shift`.

    If the total weight is at most 1, the running statistics are used and stay unchanged.
    """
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
    """Add Σ g and Σ g (x - mean) to `sums`, where g is `grad` masked by the ReLU."""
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
    """Turn the threads' gradient sums, `[parts, 2, width]`, into the result of `norm_gradients`."""
    norm_grads = np.empty((5, terms.shape[1]), terms.dtype)
    for c in range(terms.shape[1]):
        gain, inverse_std, per_copy = terms[1, c], terms[3, c], terms[4, c]
        grad_bias, grad_weight = sums[:, 0, c].sum(), sums[:, 1, c].sum() * inverse_std
        norm_grads[0, c], norm_grads[1, c] = grad_bias, grad_weight
        norm_grads[2, c] = 0 if per_copy else grad_bias * gain
        norm_grads[3, c] = grad_bias * gain * per_copy
        norm_grads[4, c] = grad_weight * inverse_std * gain * per_copy
    return norm_grads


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
    """Return a norm's gradients, `[5, width]`, given the gradient `grad` of its output.

    Rows 0 to 2 are the gradients of the bias, the weight and the shift. Rows 3 and 4 are the
    coefficients of the gradient that reaches `x` through the batch's mean and variance.
    """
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
    norm_grads: np.ndarray,
) -> None:
    """Write the gradient of a norm's input to `out`, `[rows, width]`.

    It is each row's direct gradient, minus its size times the terms from the mean and variance.
    """
    one = x.dtype.type(1)
    for c in range(0, x.shape[1], lanes(x)):
        mean, gain, bias = load(terms, 0, c), load(terms, 1, c), load(terms, 2, c)
        level, slope = load(norm_grads, 3, c), load(norm_grads, 4, c)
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
    """Run `backward` on one thread's rows, writing that thread's `grad_map` and `sums`."""
    (terms, floor, norm_grads), (earlier, earlier_floor) = norm, before
    width, grad_map[:], sums[:] = grad.shape[1], 0, 0
    own, scratch = aligned(BLOCK, width, grad), aligned(BLOCK, inputs.shape[1], grad)
    block, column_sums = np.empty((2, inputs.shape[1]), grad.dtype), grad_map[-1:]
    grad_matrix = aligned(inputs.shape[1], width, grad)
    grad_matrix[:] = 0
    for start in range(0, len(grad), BLOCK):
        rows = slice(start, start + BLOCK)
        g, factor = grad[rows], inputs[rows]
        if len(terms):
            g = own[: len(g)] if len(matrix) else grad_inputs[rows]
            _through_norm(g, grad[rows], x[rows], size[rows], terms, floor, norm_grads)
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
        multiply(grad_matrix, factor.T, g, True, (grad_inputs[rows], inputs[following]))
        if len(grad_inputs):
            multiply(grad_inputs[rows], g, matrix, False, (grad[following], x[following]))
        if len(earlier):
            _add_gradient_sums(sums, block, grad_inputs[rows], inputs[rows], earlier, earlier_floor)
    for r in range(len(grad_matrix)):  # an assignment of arrays takes seconds to compile
        for c in range(0, width, lanes(grad)):
            store(grad_map, r, c, load(grad_matrix, r, c))


@kernel
def backward(
    grad_inputs: np.ndarray,
    grad: np.ndarray,
    x: np.ndarray,
    size: np.ndarray,
    terms: np.ndarray,
    floor: float,
    norm_grads: np.ndarray,
    inputs: np.ndarray,
    earlier: np.ndarray,
    earlier_floor: float,
    matrix: np.ndarray,
    parts: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Backpropagate `grad` through one stage's norm and linear map, into `grad_inputs`.

    `norm_grads` is the stage's `norm_gradients`, and `matrix` is `[width, in]`. `grad_inputs`,
    `[rows, in]`, may be empty if it is not needed. Return the gradient of the matrix, that of the
    shift (valid only without a norm), and the previous stage's `norm_gradients`.
    """
    rows, width = grad.shape
    grad_map = np.empty((parts, inputs.shape[1] + 1, width), grad.dtype)
    sums = np.empty((parts, 2, inputs.shape[1]))
    for part in prange(parts):
        own = slice(rows * np.int64(part) // parts, rows * (np.int64(part) + 1) // parts)
        _backward_part(
            grad_inputs[own], grad[own], x[own], size[own], (terms, floor, norm_grads), inputs[own],
            (earlier, earlier_floor), matrix, grad_map[part], sums[part],
        )  # fmt: skip
    return (*_joined(grad_map), _from_sums(sums, earlier))


@serial_kernel
def _joined(grad_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum the threads' `[parts, in + 1, width]` into the gradients of the matrix and the shift."""
    parts, rows, width = grad_map.shape
    grad_matrix = np.empty((width, rows - 1), grad_map.dtype)
    for part in range(1, parts):
        for r in range(rows):
            for c in range(width):
                grad_map[0, r, c] += grad_map[part, r, c]
    for c in range(width):
        for r in range(rows - 1):
            grad_matrix[c, r] = grad_map[0, r, c]
    return grad_matrix, grad_map[0, rows - 1]
