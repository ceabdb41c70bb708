# mypy: ignore-errors
"""The GPU kernel for `collation.py`. Triton interprets annotations, so its pointers have none."""

import triton
import triton.language as tl

from ngnn.batch import collation, packing

BLOCK = 1024
FILLERS = 8
"""The number of extra programs that write each column's padding."""
MOST_PARTS = 32
"""The most programs that one graph's part of a column is divided among."""

WORD, BYTE, SHORT = map(tl.constexpr, (packing.WORD, packing.BYTE, packing.SHORT))
POINTERS, ONES = (tl.constexpr(role.value) for role in (packing.Role.POINTERS, packing.Role.ONES))
LINE = tl.constexpr(collation.COUNT + 1)


def launch(tensors, longest):
    """Collate a batch whose longest column has `longest` values."""
    *_, selection, lengths, lines = tensors
    places = selection.shape[1]
    parts = min(1 + longest // (4 * BLOCK * places), MOST_PARTS)
    grid = places + FILLERS, len(lines), parts  # only the first axis may be longer than 65,535
    collate[grid](*tensors, places, lengths.shape[1], parts, FILLERS, BLOCK)


@triton.jit
def _rows_before(selection, lengths, dims, dim, end, BLOCK: tl.constexpr):
    """Return the rows that the first `end` graphs of the batch have in a dimension."""
    total = tl.zeros((BLOCK,), tl.int32)
    first = end * 0
    while first < end:
        place = first + tl.arange(0, BLOCK)
        graph = tl.load(selection + place, mask=place < end, other=0)
        total += tl.load(lengths + graph * dims + dim, mask=place < end, other=0)
        first += BLOCK
    return tl.sum(total, axis=0)


@triton.jit
def _copy(
    target, as_full, as_bytes, as_shorts, start, kind, count, shift, parts, BLOCK: tl.constexpr
):
    dtype = target.dtype.element_ty
    done = count * 0 + tl.program_id(2) * BLOCK
    while done < count:
        at = done + tl.arange(0, BLOCK)
        live = at < count
        full = as_full + start // (dtype.primitive_bitwidth // 8)
        value = tl.load(full + at, mask=live & (kind > SHORT), other=0)
        value += tl.load(as_bytes + start + at, mask=live & (kind == BYTE), other=0).to(dtype)
        short = tl.load(as_shorts + start // 2 + at, mask=live & (kind == SHORT), other=0)
        tl.store(target + at, value + short.to(dtype) + shift.to(dtype), mask=live)
        done += parts * BLOCK


@triton.jit
def _fill(target, value, first, end, stride, BLOCK: tl.constexpr):
    while first < end:
        at = first + tl.arange(0, BLOCK)
        tl.store(target + at, (tl.zeros_like(at) + value).to(target.dtype.element_ty), at < end)
        first += stride


@triton.jit(do_not_specialize=["places", "dims", "parts"])
def collate(
    integers, reals, as_bytes, as_shorts, as_integers, as_reals, selection, lengths, lines,
    places, dims, parts, FILLERS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Copy one part of one graph's values of one column. The grid is (place, column, part)."""
    place, column, part = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    line = lines + LINE * column
    role, along, into = tl.load(line), tl.load(line + 1), tl.load(line + 2)
    width, is_real, last = tl.load(line + 3), tl.load(line + 4), tl.load(line + 5)
    target, end = tl.load(line + 6), tl.load(line + 7)
    earlier = tl.minimum(place, places)
    at = _rows_before(selection, lengths, dims, along, earlier, 128) * width
    shift = _rows_before(selection, lengths, dims, into, earlier, 128)
    if place < places:
        graph, first = tl.load(selection + place), tl.load(selection + places + place)
        count = tl.load(lengths + graph * dims + along) * width
        if role == ONES:
            stop = tl.minimum(at + count, end)
            _fill(reals + target, last + 1, at + part * BLOCK, stop, parts * BLOCK, BLOCK)
        else:
            entry = tl.load(as_integers + first // 4 + column)
            start, kind = first + WORD * (entry // 4).to(tl.int64), entry % 4
            if is_real != 0:
                _copy(
                    reals + target + at, as_reals, as_bytes, as_shorts,
                    start, kind, count, shift, parts, BLOCK,
                )  # fmt: skip
            else:
                _copy(
                    integers + target + at, as_integers, as_bytes, as_shorts,
                    start, kind, count, shift, parts, BLOCK,
                )  # fmt: skip
    else:
        own, stride = at + ((place - places) * parts + part) * BLOCK, FILLERS * parts * BLOCK
        if is_real != 0:
            _fill(reals + target, last, own, end, stride, BLOCK)
        else:
            padding = tl.where(role == POINTERS, shift.to(tl.int64), last)
            _fill(integers + target, padding, own, end, stride, BLOCK)
