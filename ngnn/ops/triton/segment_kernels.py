# mypy: ignore-errors
"""Triton kernels that reduce the entries of each group, for both forward and backward passes.

An entry's value is `weight * a[a_index]`, modified as `MODE` says, and is never stored. The
matrices `a`, `p` and `q` have `WIDTH` columns, and `weight` and the indices are `[entries]`. An
absent index is the identity, and an absent `a` or `weight` is 1. `a_totals` divides each row of
`a`, for the gradient of a mean. Triton interprets annotations, so pointers and counts have none.
"""

import triton
import triton.language as tl

SUM = tl.constexpr(0)
MAX = tl.constexpr(1)
RELU = tl.constexpr(2)
"""The mode in which the value is ReLU(a + q[q_index])."""
WHERE_POSITIVE = tl.constexpr(3)
"""The mode in which the value is `a` where p[p_index] + q[q_index] > 0, and 0 elsewhere."""
WHERE_EQUAL = tl.constexpr(4)
"""The mode in which the value is `a` where p[p_index] = q[q_index], and 0 elsewhere."""


@triton.jit
def _tile(x, index, entry, live, column, WIDTH: tl.constexpr):
    """Load `x[index[entry]]` as a tile of `[rows, entries, columns]`."""
    if index is not None:
        entry = tl.load(index + entry, mask=live, other=0)
    offsets = entry.to(tl.int64)[:, :, None] * WIDTH + column[None, None, :]
    return tl.load(x + offsets, mask=live[:, :, None] & (column < WIDTH)[None, None, :], other=0)


@triton.jit
def _larger(first, second):
    return tl.maximum(first, second, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _values(
    like, entry, live, column, weight, a_totals, a, a_index, p, p_index, q, q_index,
    WIDTH: tl.constexpr, MODE: tl.constexpr,
):  # fmt: skip
    """Return the entries' values, `[rows, entries, columns]`, with 0 where `live` is false."""
    if a is not None:
        value = _tile(a, a_index, entry, live, column, WIDTH)
    else:
        value = tl.where(live[:, :, None], 1, tl.zeros_like(like))
    if a_totals is not None:
        total = tl.load(a_totals + tl.load(a_index + entry, mask=live, other=0), mask=live, other=1)
        value /= tl.maximum(total, 1)[:, :, None]
    if MODE == RELU:
        value += _tile(q, q_index, entry, live, column, WIDTH)
        value = tl.where(value <= 0, 0, value)
    if MODE >= WHERE_POSITIVE:
        left = _tile(p, p_index, entry, live, column, WIDTH)
        right = _tile(q, q_index, entry, live, column, WIDTH)
        if MODE == WHERE_POSITIVE:
            value = tl.where(left + right > 0, value, 0)
        else:
            value = tl.where(left == right, value, 0)
    if weight is not None:
        value *= tl.load(weight + entry, mask=live, other=0)[:, :, None]
    return value


@triton.jit
def _accumulate(
    total, start, stop, column, order, weight, a_totals, a, a_index, p, p_index, q, q_index,
    WIDTH: tl.constexpr, MODE: tl.constexpr, ENTRIES: tl.constexpr,
):  # fmt: skip
    """Reduce each row's entries `order[start:stop]` into `total`, `[rows, ENTRIES, columns]`."""
    longest = tl.max(stop - start, axis=0)
    step = longest * 0
    while step < longest:
        entry = start[:, None] + step + tl.arange(0, ENTRIES)[None, :]
        live = entry < stop[:, None]
        if order is not None:
            entry = tl.load(order + entry, mask=live, other=0)
        value = _values(
            total, entry, live, column, weight, a_totals, a, a_index, p, p_index, q, q_index,
            WIDTH, MODE,
        )  # fmt: skip
        if MODE == MAX:
            total = tl.where(live[:, :, None], _larger(total, value), total)
        else:
            total += value
        step += ENTRIES
    return total


@triton.jit
def _start(
    out, MODE: tl.constexpr, ROWS: tl.constexpr, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr
):
    total = tl.zeros((ROWS, ENTRIES, COLUMNS), out.dtype.element_ty)
    if MODE == MAX:
        total -= float("inf")
    return total


@triton.jit
def _finish(total, MODE: tl.constexpr):
    if MODE == MAX:  # `tl.max` passes over NaN
        result = tl.max(total, axis=1) + tl.sum(tl.where(total != total, total, 0), axis=1)
    else:
        result = tl.sum(total, axis=1)
    return result


@triton.jit
def _store(out, result, base, row, there, column, WIDTH: tl.constexpr):
    offsets = row.to(tl.int64)[:, None] * WIDTH + column[None, :]
    inside = there[:, None] & (column < WIDTH)[None, :]
    if base is not None:
        result += tl.load(base + offsets, mask=inside, other=0)
    tl.store(out + offsets, result, mask=inside)


@triton.jit(do_not_specialize=["rows"])
def spread(
    out, base, weight, a_totals, a, a_index, p, p_index, q, q_index, rows,
    WIDTH: tl.constexpr, MODE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Write each entry's value plus `base` to its own row of `out`, `[rows, WIDTH]`."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    there = row < rows
    value = _values(
        None, row[:, None], there[:, None], column, weight, a_totals, a, a_index, p, p_index,
        q, q_index, WIDTH, MODE,
    )  # fmt: skip
    _store(out, tl.sum(value, axis=1), base, row, there, column, WIDTH)


@triton.jit
def chunks(
    partial, group, ptr, order, weight, a_totals, a, a_index, p, p_index, q, q_index,
    WIDTH: tl.constexpr, MODE: tl.constexpr,
    CHUNK: tl.constexpr, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Reduce runs of `CHUNK` sorted entries into `partial`, `[entries // CHUNK, WIDTH]`.

    Only runs that lie within one group are written. This splits a hub over many programs.
    """
    chunk = tl.program_id(0) + tl.arange(0, 1)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    start = chunk * CHUNK
    first = start
    if order is not None:
        first = tl.load(order + start)
    own = tl.load(group + first)
    whole = (tl.load(ptr + own) <= start) & (tl.load(ptr + own + 1) >= start + CHUNK)
    total = _accumulate(
        _start(partial, MODE, 1, ENTRIES, COLUMNS), start, tl.where(whole, start + CHUNK, start),
        column, order, weight, a_totals, a, a_index, p, p_index, q, q_index, WIDTH, MODE, ENTRIES,
    )  # fmt: skip
    _store(partial, _finish(total, MODE), None, chunk, whole, column, WIDTH)


@triton.jit
def _long_group(
    out, row, column, partial, ptr, order, weight, a_totals, a, a_index, p, p_index, q, q_index,
    WIDTH: tl.constexpr, MODE: tl.constexpr,
    CHUNK: tl.constexpr, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Reduce one group to `[1, columns]`, taking its whole chunks from `partial` if given."""
    start, stop = tl.load(ptr + row), tl.load(ptr + row + 1)
    total = _start(out, MODE, 1, ENTRIES, COLUMNS)
    head_stop = stop
    if partial is not None:
        first, last = (start + CHUNK - 1) // CHUNK, stop // CHUNK
        head_stop = tl.where(last > first, first * CHUNK, stop)
        total = _accumulate(
            total, first, last, column, None, None, None, partial, None, None, None, None, None,
            WIDTH, MAX if MODE == MAX else SUM, ENTRIES,
        )  # fmt: skip
        total = _accumulate(
            total, tl.where(last > first, last * CHUNK, stop), stop, column, order, weight,
            a_totals, a, a_index, p, p_index, q, q_index, WIDTH, MODE, ENTRIES,
        )  # fmt: skip
    total = _accumulate(
        total, start, head_stop, column, order, weight, a_totals, a, a_index, p, p_index,
        q, q_index, WIDTH, MODE, ENTRIES,
    )  # fmt: skip
    return _finish(total, MODE)


@triton.jit(do_not_specialize=["rows", "scale_stride"])
def groups(
    out, partial, ptr, order, weight, a_totals, a, a_index, p, p_index, q, q_index,
    base, totals, own, own_index, scale, scale_stride, own_dots, dotted, rows,
    WIDTH: tl.constexpr, MODE: tl.constexpr, SHIFT: tl.constexpr, CHUNK: tl.constexpr,
    ROWS: tl.constexpr, ENTRIES: tl.constexpr, SHORT: tl.constexpr, MANY_ENTRIES: tl.constexpr,
    COLUMNS: tl.constexpr,
):  # fmt: skip
    """Reduce the entries of each group into `out`, `[rows, WIDTH]`.

    A program reduces its short groups side by side, and then its long groups one at a time. It
    divides the result by `totals`, and adds `base` and `(SHIFT + scale) * own[own_index]`.
    `own_dots`, `[blocks of columns, rows]`, gets the dot products of `own[own_index]` and `dotted`.
    """
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    there = row < rows
    start = tl.load(ptr + row, mask=there, other=0)
    stop = tl.load(ptr + row + 1, mask=there, other=0)
    is_long = stop - start > SHORT
    total = _accumulate(
        _start(out, MODE, ROWS, ENTRIES, COLUMNS), start, tl.where(is_long, start, stop), column,
        order, weight, a_totals, a, a_index, p, p_index, q, q_index, WIDTH, MODE, ENTRIES,
    )  # fmt: skip
    result = _finish(total, MODE)
    at = tl.min(tl.where(is_long, row, rows), axis=0)
    while at < rows:
        found = _long_group(
            out, at + tl.arange(0, 1), column, partial, ptr, order, weight, a_totals, a, a_index,
            p, p_index, q, q_index, WIDTH, MODE, CHUNK, MANY_ENTRIES, COLUMNS,
        )  # fmt: skip
        result = tl.where((row == at)[:, None], found, result)
        at = tl.min(tl.where(is_long & (row > at), row, rows), axis=0)
    result = tl.where((stop > start)[:, None], result, 0)
    if totals is not None:
        result /= tl.maximum(tl.load(totals + row, mask=there, other=1), 1)[:, None]
    if own is not None:
        term = tl.sum(_tile(own, own_index, row[:, None], there[:, None], column, WIDTH), axis=1)
        if own_dots is not None:
            other = tl.sum(_tile(dotted, None, row[:, None], there[:, None], column, WIDTH), axis=1)
            place = tl.program_id(1).to(tl.int64) * rows + row
            tl.store(own_dots + place, tl.sum(term * other, axis=1), mask=there)
        if scale is not None:
            term *= (tl.load(scale + row * scale_stride, mask=there, other=0) + SHIFT)[:, None]
        result += term
    _store(out, result, base, row, there, column, WIDTH)


@triton.jit(do_not_specialize=["count"])
def dots(
    out, a, a_index, b, b_index, count,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Compute the dot products `out[e] = a[a_index[e]] · b[b_index[e]]`, for `count` entries."""
    entry = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    live = entry < count
    total = tl.zeros((ROWS, 1, COLUMNS), out.dtype.element_ty)
    first = tl.program_id(0) * 0
    while first < WIDTH:
        column = first + tl.arange(0, COLUMNS)
        left = _tile(a, a_index, entry[:, None], live[:, None], column, WIDTH)
        total += left * _tile(b, b_index, entry[:, None], live[:, None], column, WIDTH)
        first += COLUMNS
    tl.store(out + entry, tl.sum(tl.sum(total, axis=2), axis=1), mask=live)
