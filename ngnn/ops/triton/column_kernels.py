# mypy: ignore-errors
"""Kernels for batch norm. Each of `PARTS` programs sums its own rows; then one joins their sums.

Triton reads annotations, so pointers and counts have none.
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


@triton.jit(do_not_specialize=["rows"])
def moments(
    sums, x, size, rows, width, PARTS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """Each part's weight, mean and squared deviations. Merging tiles avoids cancellation."""
    count = tl.zeros((COLUMNS,), x.dtype.element_ty)
    mean, squares = tl.zeros_like(count), tl.zeros_like(count)
    first = tl.program_id(0) * ROWS
    while first < rows:
        row, offsets, mask = _places(first, rows, width, ROWS, COLUMNS)
        values, weights = tl.load(x + offsets, mask=mask, other=0), _sizes(size, row, rows, x)
        added = tl.sum(weights, axis=0)
        centre = tl.sum(weights * values, axis=0) / tl.where(added > 0, added, 1)
        centred, shift = values - centre[None, :], centre - mean
        share = added / tl.where(count + added > 0, count + added, 1)
        squares += tl.sum(weights * centred * centred, axis=0) + shift * shift * count * share
        mean += share * shift
        count += added
        first += PARTS * ROWS
    _set_line(sums, tl.program_id(0), count, width, COLUMNS)
    _set_line(sums, PARTS + tl.program_id(0), mean, width, COLUMNS)
    _set_line(sums, 2 * PARTS + tl.program_id(0), squares, width, COLUMNS)


@triton.jit
def statistics(
    terms, sums, weight, bias, running_mean, running_var, width,
    PARTS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """The operator's second result. Without `sums`, from the running statistics."""
    mean, variance = _line(running_mean, 0, width, COLUMNS), _line(running_var, 0, width, COLUMNS)
    next_mean, next_variance, share = mean, variance, tl.zeros_like(mean)
    if sums is not None:
        _, offsets, mask = _places(0, PARTS, width, PARTS, COLUMNS)
        counts = tl.load(sums + offsets, mask=mask, other=0)
        means = tl.load(sums + PARTS * width + offsets, mask=mask, other=0)
        squares = tl.load(sums + 2 * PARTS * width + offsets, mask=mask, other=0)
        enough = tl.sum(counts, axis=0) > 1
        count = tl.where(enough, tl.sum(counts, axis=0), 2)
        centre = tl.sum(counts * means, axis=0) / count
        shifts = means - centre[None, :]
        spread = tl.sum(squares + counts * shifts * shifts, axis=0)
        next_mean += tl.where(enough, MOMENTUM * (centre - mean), 0)
        next_variance += tl.where(enough, MOMENTUM * (spread / (count - 1) - variance), 0)
        mean, variance = tl.where(enough, centre, mean), tl.where(enough, spread / count, variance)
        share = tl.where(enough, 1 / count, 0)
    inverse_std = 1 / tl.sqrt(variance + EPSILON)
    _set_line(terms, 0, mean, width, COLUMNS)
    _set_line(terms, 1, _line(weight, 0, width, COLUMNS) * inverse_std, width, COLUMNS)
    _set_line(terms, 2, _line(bias, 0, width, COLUMNS), width, COLUMNS)
    _set_line(terms, 3, inverse_std, width, COLUMNS)
    _set_line(terms, 4, share, width, COLUMNS)
    _set_line(terms, 5, next_mean, width, COLUMNS)
    _set_line(terms, 6, next_variance, width, COLUMNS)


@triton.jit
def _normalised(x, terms, offsets, mask, width, COLUMNS: tl.constexpr):
    """The centred input, and the output before ReLU."""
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
    _, offsets, mask = _places(tl.program_id(0) * ROWS, rows, width, ROWS, COLUMNS)
    _, y = _normalised(x, terms, offsets, mask, width, COLUMNS)
    if RELU:
        y = tl.where(y <= 0, 0, y)
    tl.store(out + offsets, y, mask=mask)


@triton.jit(do_not_specialize=["rows"])
def gradient_sums(
    sums, grad, x, terms, rows, width,
    RELU: tl.constexpr, PARTS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each part's share of the gradients of the bias and of the weight."""
    of_bias = tl.zeros((ROWS, COLUMNS), x.dtype.element_ty)
    of_weight = tl.zeros_like(of_bias)
    first = tl.program_id(0) * ROWS
    while first < rows:
        _, offsets, mask = _places(first, rows, width, ROWS, COLUMNS)
        centred, y = _normalised(x, terms, offsets, mask, width, COLUMNS)
        g = _passed(grad, y, offsets, mask, RELU)
        of_bias += g
        of_weight += g * centred
        first += PARTS * ROWS
    _set_line(sums, tl.program_id(0), tl.sum(of_bias, axis=0), width, COLUMNS)
    scaled = tl.sum(of_weight, axis=0) * _line(terms, 3, width, COLUMNS)
    _set_line(sums, PARTS + tl.program_id(0), scaled, width, COLUMNS)


@triton.jit(do_not_specialize=["rows"])
def input_gradient(
    out, grad, x, size, terms, grad_bias, grad_weight, rows, width,
    RELU: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """A row's own gradient, less its share by size of what flows through mean and variance."""
    row, offsets, mask = _places(tl.program_id(0) * ROWS, rows, width, ROWS, COLUMNS)
    centred, y = _normalised(x, terms, offsets, mask, width, COLUMNS)
    slope = _line(grad_weight, 0, width, COLUMNS) * _line(terms, 3, width, COLUMNS)
    shared = _line(grad_bias, 0, width, COLUMNS)[None, :] + centred * slope[None, :]
    shared *= _sizes(size, row, rows, x) * _line(terms, 4, width, COLUMNS)[None, :]
    g = _passed(grad, y, offsets, mask, RELU)
    tl.store(out + offsets, (g - shared) * _line(terms, 1, width, COLUMNS)[None, :], mask=mask)
