# mypy: ignore-errors
"""Triton kernels for batch norm. Each program sums a part of the rows; then the parts are added.

`x`, `grad` and a matrix `out` are `[rows, width]`, and `size` is `[rows]`. `terms` is `[7, width]`,
as listed at `operators.NORM_STATISTICS`. Triton interprets annotations, so pointers and counts have
none.
"""

import triton
import triton.language as tl

from ngnn.ops import plain

EPSILON, MOMENTUM = tl.constexpr(plain.EPSILON), tl.constexpr(plain.MOMENTUM)


@triton.jit
def _places(first, rows, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row = first + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    mask = (row < rows)[:, None] & (column < width)[None, :]
    return row, row.to(tl.int64)[:, None] * width + column[None, :], mask


@triton.jit
def _sizes(size, row, rows, x):
    if size is not None:
        weights = tl.load(size + row, mask=row < rows, other=0)
    else:
        weights = (row < rows).to(x.dtype.element_ty)
    return weights[:, None]


@triton.jit
def _line(table, line, width, COLUMNS: tl.constexpr):
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    return tl.load(table + line * width + column, mask=column < width, other=0)


@triton.jit
def _set_line(table, line, values, width, COLUMNS: tl.constexpr):
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    tl.store(table + line * width + column, values, mask=column < width)


@triton.jit
def _merged(count, mean, squares, values, weights):
    """Update a count, mean and sum of squared deviations with a tile, avoiding cancellation."""
    added = tl.sum(weights, axis=0)
    centre = tl.sum(weights * values, axis=0) / tl.where(added > 0, added, 1)
    centred, shift = values - centre[None, :], centre - mean
    fraction = added / tl.where(count + added > 0, count + added, 1)
    squares += tl.sum(weights * centred * centred, axis=0) + shift * shift * count * fraction
    return count + added, mean + fraction * shift, squares


@triton.jit(do_not_specialize=["rows"])
def moments(sums, x, size, rows, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Write each part's count, mean and squared deviations to `sums`, `[3, parts, width]`."""
    part, parts = tl.program_id(0), tl.num_programs(0)
    count = tl.zeros((COLUMNS,), x.dtype.element_ty)
    mean, squares = tl.zeros_like(count), tl.zeros_like(count)
    first = part * ROWS
    while first < rows:
        row, offsets, mask = _places(first, rows, width, ROWS, COLUMNS)
        values, weights = tl.load(x + offsets, mask=mask, other=0), _sizes(size, row, rows, x)
        count, mean, squares = _merged(count, mean, squares, values, weights)
        first += parts * ROWS
    _set_line(sums, part, count, width, COLUMNS)
    _set_line(sums, parts + part, mean, width, COLUMNS)
    _set_line(sums, 2 * parts + part, squares, width, COLUMNS)


@triton.jit
def _merged_parts(sums, parts, width, dtype, PARTS: tl.constexpr, COLUMNS: tl.constexpr):
    """Return the count, the mean and the squared deviations of all parts together."""
    _, offsets, mask = _places(0, parts, width, PARTS, COLUMNS)
    counts = tl.load(sums + offsets, mask=mask, other=0).to(dtype)
    means = tl.load(sums + parts * width + offsets, mask=mask, other=0).to(dtype)
    count = tl.sum(counts, axis=0)
    centre = tl.sum(counts * means, axis=0) / tl.where(count > 0, count, 1)
    squares = tl.load(sums + 2 * parts * width + offsets, mask=mask, other=0).to(dtype)
    shifts = means - centre[None, :]
    return count, centre, tl.sum(squares + counts * shifts * shifts, axis=0)


@triton.jit(do_not_specialize=["parts"])
def joined_moments(out, sums, shift, parts, width, PARTS: tl.constexpr, COLUMNS: tl.constexpr):
    """Write the count, mean and variance of `x + shift` to `out`, float64 `[3, width]`."""
    count, mean, spread = _merged_parts(sums, parts, width, tl.float64, PARTS, COLUMNS)
    if shift is not None:
        mean += _line(shift, 0, width, COLUMNS).to(tl.float64)
    _set_line(out, 0, count, width, COLUMNS)
    _set_line(out, 1, mean, width, COLUMNS)
    _set_line(out, 2, spread / tl.where(count > 0, count, 1), width, COLUMNS)


@triton.jit(do_not_specialize=["parts"])
def statistics(
    terms, sums, shift, weight, bias, running_mean, running_var, parts, width,
    UPDATE: tl.constexpr, PARTS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Fill `terms` from the parts' `sums`, or from the running statistics if `sums` is None.

    The running mean includes `shift`, but the rows do not. With `UPDATE`, the running statistics
    are updated too.
    """
    mean, variance = _line(running_mean, 0, width, COLUMNS), _line(running_var, 0, width, COLUMNS)
    next_mean, next_variance, fraction = mean, variance, tl.zeros_like(mean)
    if shift is not None:
        mean -= _line(shift, 0, width, COLUMNS)
    if sums is not None:
        dtype = sums.dtype.element_ty
        count, centre, spread = _merged_parts(sums, parts, width, dtype, PARTS, COLUMNS)
        enough = count > 1
        count = tl.where(enough, count, 2)
        next_mean += tl.where(enough, MOMENTUM * (centre - mean), 0)
        next_variance += tl.where(enough, MOMENTUM * (spread / (count - 1) - variance), 0)
        mean, variance = tl.where(enough, centre, mean), tl.where(enough, spread / count, variance)
        fraction = tl.where(enough, 1 / count, 0)
    inverse_std = 1 / tl.sqrt(variance + EPSILON)
    _set_line(terms, 0, mean, width, COLUMNS)
    _set_line(terms, 1, _line(weight, 0, width, COLUMNS) * inverse_std, width, COLUMNS)
    _set_line(terms, 2, _line(bias, 0, width, COLUMNS), width, COLUMNS)
    _set_line(terms, 3, inverse_std, width, COLUMNS)
    _set_line(terms, 4, fraction, width, COLUMNS)
    _set_line(terms, 5, next_mean, width, COLUMNS)
    _set_line(terms, 6, next_variance, width, COLUMNS)
    if UPDATE:
        tl.debug_barrier()  # several threads read each old value
        _set_line(running_mean, 0, next_mean, width, COLUMNS)
        _set_line(running_var, 0, next_variance, width, COLUMNS)


@triton.jit(do_not_specialize=["parts"])
def join(out, sums, parts, length, PARTS: tl.constexpr, COLUMNS: tl.constexpr):
    """Sum `sums`, `[parts, length]`, over its at most `PARTS` rows, into `out`, `[length]`."""
    part, column = tl.arange(0, PARTS), tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    mask = (part < parts)[:, None] & (column < length)[None, :]
    lines = tl.load(sums + part[:, None] * length + column[None, :], mask=mask, other=0)
    tl.store(out + column, tl.sum(lines, axis=0), mask=column < length)


@triton.jit(do_not_specialize=["rows"])
def partial_sums(sums, x, rows, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Write each part's column sums of `x` to `sums`, `[parts, width]`."""
    total, first = tl.zeros((ROWS, COLUMNS), x.dtype.element_ty), tl.program_id(0) * ROWS
    while first < rows:
        _, offsets, mask = _places(first, rows, width, ROWS, COLUMNS)
        total += tl.load(x + offsets, mask=mask, other=0)
        first += tl.num_programs(0) * ROWS
    _set_line(sums, tl.program_id(0), tl.sum(total, axis=0), width, COLUMNS)


@triton.jit
def _normalised(x, terms, offsets, mask, width, COLUMNS: tl.constexpr):
    """Return a norm's centred input, and its output before the ReLU."""
    centred = tl.load(x + offsets, mask=mask, other=0) - _line(terms, 0, width, COLUMNS)[None, :]
    gain, bias = _line(terms, 1, width, COLUMNS), _line(terms, 2, width, COLUMNS)
    return centred, centred * gain[None, :] + bias[None, :]


@triton.jit
def _passed(grad, y, offsets, mask, RELU: tl.constexpr):
    g = tl.load(grad + offsets, mask=mask, other=0)
    if RELU:
        g = tl.where(y <= 0, 0, g)
    return g


@triton.jit(do_not_specialize=["rows"])
def normalise(
    out, x, terms, rows, width, RELU: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """Write `(x - mean) * gain + bias` to `out`, followed by ReLU if `RELU` is set."""
    _, offsets, mask = _places(tl.program_id(0) * ROWS, rows, width, ROWS, COLUMNS)
    _, y = _normalised(x, terms, offsets, mask, width, COLUMNS)
    if RELU:
        y = tl.where(y <= 0, 0, y)
    tl.store(out + offsets, y, mask=mask)


@triton.jit(do_not_specialize=["rows"])
def gradient_sums(
    sums, grad, x, terms, rows, width,
    RELU: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Write each part's gradients of the bias and the weight to `sums`, `[parts, 2 * width]`."""
    grad_bias = tl.zeros((ROWS, COLUMNS), x.dtype.element_ty)
    grad_weight = tl.zeros_like(grad_bias)
    first = tl.program_id(0) * ROWS
    while first < rows:
        _, offsets, mask = _places(first, rows, width, ROWS, COLUMNS)
        centred, y = _normalised(x, terms, offsets, mask, width, COLUMNS)
        g = _passed(grad, y, offsets, mask, RELU)
        grad_bias += g
        grad_weight += g * centred
        first += tl.num_programs(0) * ROWS
    _set_line(sums, 2 * tl.program_id(0), tl.sum(grad_bias, axis=0), width, COLUMNS)
    scaled = tl.sum(grad_weight, axis=0) * _line(terms, 3, width, COLUMNS)
    _set_line(sums, 2 * tl.program_id(0) + 1, scaled, width, COLUMNS)


@triton.jit(do_not_specialize=["rows"])
def input_gradient(
    out, grad_shift, grad, x, size, terms, grad_norm, rows, width,
    RELU: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Write the gradient of a norm's input to `out`, and that of the shift to `grad_shift`.

    It is each row's direct gradient, minus its size times the terms from the mean and variance.
    `grad_norm`, `[2, width]`, holds the gradients of the norm's bias and weight.
    """
    row, offsets, mask = _places(tl.program_id(0) * ROWS, rows, width, ROWS, COLUMNS)
    centred, y = _normalised(x, terms, offsets, mask, width, COLUMNS)
    slope = _line(grad_norm, 1, width, COLUMNS) * _line(terms, 3, width, COLUMNS)
    correction = _line(grad_norm, 0, width, COLUMNS)[None, :] + centred * slope[None, :]
    correction *= _sizes(size, row, rows, x) * _line(terms, 4, width, COLUMNS)[None, :]
    g = _passed(grad, y, offsets, mask, RELU)
    tl.store(out + offsets, (g - correction) * _line(terms, 1, width, COLUMNS)[None, :], mask=mask)
    if grad_shift is not None:  # noqa: SIM102 (this one is decided when compiling)
        if tl.program_id(0) == 0:  # a batch mean cancels the shift; a running mean does not
            passed = _line(terms, 1, width, COLUMNS) * _line(grad_norm, 0, width, COLUMNS)
            fixed = _line(terms, 4, width, COLUMNS) == 0
            _set_line(grad_shift, 0, tl.where(fixed, passed, 0), width, COLUMNS)
