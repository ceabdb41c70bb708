# mypy: ignore-errors
"""One kernel reduces the entries of each group, forward and backward. No message is stored.

An entry's value is `weight * a[a_index]`, changed by `MODE`. An absent index is the identity, and
an absent `a` or `weight` is 1. Triton reads annotations, so pointers and counts have none.
"""

import triton
import triton.language as tl

SUM = tl.constexpr(0)
MAX = tl.constexpr(1)
RELU = tl.constexpr(2)
"""ReLU(a + q[q_index])."""
WHERE_POSITIVE = tl.constexpr(3)
"""`a` where p[p_index] + q[q_index] > 0."""
WHERE_EQUAL = tl.constexpr(4)
"""`a` where p[p_index] = q[q_index]."""


@triton.jit
def _tile(x, index, entry, live, column, width):
    """`[rows, entries, columns]` of `x[index[entry]]`."""
    if index is not None:
        entry = tl.load(index + entry, mask=live, other=0)
    offsets = entry.to(tl.int64)[:, :, None] * width + column[None, None, :]
    return tl.load(x + offsets, mask=live[:, :, None] & (column < width)[None, None, :], other=0)


@triton.jit
def _larger(first, second):
    return tl.maximum(first, second, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _accumulate(
    total, start, stop, column, width, order, weight, a, a_index, p, p_index, q, q_index,
    MODE: tl.constexpr, ENTRIES: tl.constexpr,
):  # fmt: skip
    """`total`, of `[rows, ENTRIES, columns]`, with each row's entries `order[start:stop]`."""
    longest = tl.max(stop - start, axis=0)
    step = longest * 0
    while step < longest:
        entry = start[:, None] + step + tl.arange(0, ENTRIES)[None, :]
        live = entry < stop[:, None]
        if order is not None:
            entry = tl.load(order + entry, mask=live, other=0)
        if a is not None:
            value = _tile(a, a_index, entry, live, column, width)
        else:
            value = tl.where(live[:, :, None], 1, tl.zeros_like(total))
        if MODE == RELU:
            value += _tile(q, q_index, entry, live, column, width)
            value = tl.where(value <= 0, 0, value)
        if MODE >= WHERE_POSITIVE:
            left = _tile(p, p_index, entry, live, column, width)
            right = _tile(q, q_index, entry, live, column, width)
            if MODE == WHERE_POSITIVE:
                value = tl.where(left + right > 0, value, 0)
            else:
                value = tl.where(left == right, value, 0)
        if weight is not None:
            value *= tl.load(weight + entry, mask=live, other=0)[:, :, None]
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
def chunks(
    partial, group, ptr, order, weight, a, a_index, p, p_index, q, q_index, width,
    MODE: tl.constexpr, CHUNK: tl.constexpr, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Reduce each run of `CHUNK` sorted entries that lies within one group, such as a hub's."""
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
        column, width, order, weight, a, a_index, p, p_index, q, q_index, MODE, ENTRIES,
    )  # fmt: skip
    offsets = chunk.to(tl.int64)[:, None] * width + column[None, :]
    tl.store(
        partial + offsets, _finish(total, MODE), mask=whole[:, None] & (column < width)[None, :]
    )


@triton.jit(do_not_specialize=["rows", "scale_stride"])
def groups(
    out, partial, ptr, order, weight, a, a_index, p, p_index, q, q_index,
    own, own_index, scale, scale_stride, rows, width,
    MODE: tl.constexpr, CHUNK: tl.constexpr,
    ROWS: tl.constexpr, ENTRIES: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Reduce each group, with its whole chunks from `partial`; add `scale * own[own_index]`."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    there = row < rows
    start = tl.load(ptr + row, mask=there, other=0)
    stop = tl.load(ptr + row + 1, mask=there, other=0)
    total = _start(out, MODE, ROWS, ENTRIES, COLUMNS)
    head_stop = stop
    if partial is not None:
        first, last = (start + CHUNK - 1) // CHUNK, stop // CHUNK
        head_stop = tl.where(last > first, first * CHUNK, stop)
        total = _accumulate(
            total, first, last, column, width, None, None, partial, None, None, None, None, None,
            MAX if MODE == MAX else SUM, ENTRIES,
        )  # fmt: skip
        total = _accumulate(
            total, tl.where(last > first, last * CHUNK, stop), stop, column, width, order, weight,
            a, a_index, p, p_index, q, q_index, MODE, ENTRIES,
        )  # fmt: skip
    total = _accumulate(
        total, start, head_stop, column, width, order, weight, a, a_index, p, p_index, q, q_index,
        MODE, ENTRIES,
    )  # fmt: skip
    result = tl.where((stop > start)[:, None], _finish(total, MODE), 0)
    if own is not None:
        term = tl.sum(_tile(own, own_index, row[:, None], there[:, None], column, width), axis=1)
        if scale is not None:
            term *= tl.load(scale + row * scale_stride, mask=there, other=0)[:, None]
        result += term
    offsets = row.to(tl.int64)[:, None] * width + column[None, :]
    tl.store(out + offsets, result, mask=there[:, None] & (column < width)[None, :])


@triton.jit(do_not_specialize=["count"])
def dots(out, a, a_index, b, b_index, count, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """`out[e] = a[a_index[e]] · b[b_index[e]]`."""
    entry = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    live = entry < count
    total = tl.zeros((ROWS, 1, COLUMNS), out.dtype.element_ty)
    first = tl.program_id(0) * 0
    while first < width:
        column = first + tl.arange(0, COLUMNS)
        left = _tile(a, a_index, entry[:, None], live[:, None], column, width)
        total += left * _tile(b, b_index, entry[:, None], live[:, None], column, width)
        first += COLUMNS
    tl.store(out + entry, tl.sum(tl.sum(total, axis=2), axis=1), mask=live)
