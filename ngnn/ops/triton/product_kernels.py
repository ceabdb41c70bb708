# mypy: ignore-errors
"""Kernels for linear maps from `K` to `N` columns. A matrix is `[N, K]`, as in torch.

The `stage` kernels hold the whole matrix, padded to `KP` and `NP`, and apply the batch norms on
either side of it. The others go through a wide matrix in tiles. Offsets have 32 bits.
"""

import triton
import triton.language as tl

from ngnn.ops.triton.column_kernels import _merged, _sizes


@triton.jit
def _term(table, line, WIDTH: tl.constexpr, PADDED: tl.constexpr):
    column = tl.arange(0, PADDED)
    return tl.load(table + line * WIDTH + column, mask=column < WIDTH, other=0)


@triton.jit
def _set_term(table, line, values, WIDTH: tl.constexpr, PADDED: tl.constexpr):
    column = tl.arange(0, PADDED)
    tl.store(table + line * WIDTH + column, values, mask=column < WIDTH)


@triton.jit
def _tile(x, row, rows, column, WIDTH: tl.constexpr):
    mask = (row < rows)[:, None] & (column < WIDTH)[None, :]
    return tl.load(x + row[:, None] * WIDTH + column[None, :], mask=mask, other=0)


@triton.jit
def _transposed_tile(x, row, rows, column, WIDTH: tl.constexpr):
    mask = (row < rows)[None, :] & (column < WIDTH)[:, None]
    return tl.load(x + row[None, :] * WIDTH + column[:, None], mask=mask, other=0)


@triton.jit
def _set_tile(x, values, row, rows, column, WIDTH: tl.constexpr):
    mask = (row < rows)[:, None] & (column < WIDTH)[None, :]
    tl.store(x + row[:, None] * WIDTH + column[None, :], values, mask=mask)


@triton.jit
def _normed(x, terms, RELU: tl.constexpr, WIDTH: tl.constexpr, PADDED: tl.constexpr):
    """Return a batch norm's centred input and its output."""
    centred = x - _term(terms, 0, WIDTH, PADDED)[None, :]
    y = centred * _term(terms, 1, WIDTH, PADDED)[None, :] + _term(terms, 2, WIDTH, PADDED)[None, :]
    if RELU:
        y = tl.where(y <= 0, 0, y)
    return centred, y


@triton.jit(do_not_specialize=["rows"])
def stage(
    y, sums, x, before, matrix, shift, size, rows,
    RELU_BEFORE: tl.constexpr, RELU: tl.constexpr, K: tl.constexpr, N: tl.constexpr,
    KP: tl.constexpr, NP: tl.constexpr, ROWS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Normalise `x` by the terms `before`, map it to `y`, and leave the `moments` of `y`."""
    part, parts, k, n = tl.program_id(0), tl.num_programs(0), tl.arange(0, KP), tl.arange(0, NP)
    weights = _transposed_tile(matrix, n, N, k, K)
    count = tl.zeros((NP,), tl.float32)
    mean, squares = tl.zeros_like(count), tl.zeros_like(count)
    for first in range(part * ROWS, rows, parts * ROWS):
        row = first + tl.arange(0, ROWS)
        inputs = _tile(x, row, rows, k, K)
        if before is not None:
            _, inputs = _normed(inputs, before, RELU_BEFORE, K, KP)
        out = tl.dot(inputs, weights, input_precision=PRECISION)
        if shift is not None:
            out += _term(shift, 0, N, NP)[None, :]
        if RELU:
            out = tl.where(out <= 0, 0, out)
        _set_tile(y, out, row, rows, n, N)
        if sums is not None:
            count, mean, squares = _merged(count, mean, squares, out, _sizes(size, row, rows, x))
    if sums is not None:
        _set_term(sums, part, count, N, NP)
        _set_term(sums, parts + part, mean, N, NP)
        _set_term(sums, 2 * parts + part, squares, N, NP)


@triton.jit(do_not_specialize=["rows"])
def stage_gradients(
    grad_x, sums, grad, y, size, terms, of_norm, x, before, matrix, rows,
    RELU_BEFORE: tl.constexpr, RELU: tl.constexpr, K: tl.constexpr, N: tl.constexpr,
    KP: tl.constexpr, NP: tl.constexpr, ROWS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Take `grad` back through the norm `terms` and the map, up to the output of the norm `before`.

    `of_norm` has the gradients of the later norm's bias and weight. A program's line of `sums` gets
    its share of the gradients of the matrix, the shift, and the earlier norm's bias and weight.
    """
    part, parts, k, n = tl.program_id(0), tl.num_programs(0), tl.arange(0, KP), tl.arange(0, NP)
    weights = _tile(matrix, n, N, k, K)
    of_matrix, of_shift = tl.zeros((NP, KP), tl.float32), tl.zeros((NP,), tl.float32)
    of_bias, of_weight = tl.zeros((KP,), tl.float32), tl.zeros((KP,), tl.float32)
    for first in range(part * ROWS, rows, parts * ROWS):
        row = first + tl.arange(0, ROWS)
        g = _tile(grad, row, rows, n, N)
        if terms is not None:
            centred, out = _normed(_tile(y, row, rows, n, N), terms, False, N, NP)
            if RELU:
                g = tl.where(out <= 0, 0, g)
            slope = _term(of_norm, 1, N, NP) * _term(terms, 3, N, NP)
            shared = _term(of_norm, 0, N, NP)[None, :] + centred * slope[None, :]
            g -= shared * _sizes(size, row, rows, x) * _term(terms, 4, N, NP)[None, :]
            g *= _term(terms, 1, N, NP)[None, :]
        else:
            if RELU:
                g = tl.where(_tile(y, row, rows, n, N) <= 0, 0, g)
            of_shift += tl.sum(g, axis=0)
        inputs = _tile(x, row, rows, k, K)
        if before is not None:
            earlier, inputs = _normed(inputs, before, RELU_BEFORE, K, KP)
        of_matrix += tl.dot(tl.trans(g), inputs, input_precision=PRECISION)
        if grad_x is not None:
            passed = tl.dot(g, weights, input_precision=PRECISION)
            _set_tile(grad_x, passed, row, rows, k, K)
            if before is not None:
                if RELU_BEFORE:
                    passed = tl.where(inputs <= 0, 0, passed)
                of_bias += tl.sum(passed, axis=0)
                of_weight += tl.sum(passed * earlier, axis=0)
    if terms is not None:  # a batch's own mean cancels the shift, but a running mean does not
        fixed = (_term(terms, 4, N, NP) == 0) & (part == 0)
        of_shift = tl.where(fixed, _term(terms, 1, N, NP) * _term(of_norm, 0, N, NP), 0)
    if before is not None:
        of_weight *= _term(before, 3, K, KP)
    line = sums + part * (N * K + N + 2 * K)
    _set_tile(line, of_matrix, n, N, k, K)
    _set_term(line + N * K, 0, of_shift, N, NP)
    _set_term(line + N * K + N, 0, of_bias, K, KP)
    _set_term(line + N * K + N, 1, of_weight, K, KP)


@triton.jit(do_not_specialize=["rows"])
def wide_map(
    y, x, matrix, shift, rows,
    TRANSPOSED: tl.constexpr, RELU: tl.constexpr, K: tl.constexpr, N: tl.constexpr,
    DOWN: tl.constexpr, ACROSS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """A program owns a tile of `y`. Consecutive programs read the same rows of `x`."""
    tiles = (N + ACROSS - 1) // ACROSS
    row = tl.program_id(0) // tiles * DOWN + tl.arange(0, DOWN)
    n = tl.program_id(0) % tiles * ACROSS + tl.arange(0, ACROSS)
    total = tl.zeros((DOWN, ACROSS), tl.float32)
    for first in range(0, K, DEPTH):
        k = first + tl.arange(0, DEPTH)
        left = _tile(x, row, rows, k, K)
        right = _tile(matrix, k, K, n, N) if TRANSPOSED else _transposed_tile(matrix, n, N, k, K)
        total = tl.dot(left, right, total, input_precision="tf32x3")
    if shift is not None:
        total += tl.load(shift + n, mask=n < N, other=0)[None, :]
    if RELU:
        total = tl.where(total <= 0, 0, total)
    _set_tile(y, total, row, rows, n, N)


@triton.jit(do_not_specialize=["rows"])
def wide_matrix_gradient(
    sums, grad, x, rows, SHIFTED: tl.constexpr, K: tl.constexpr, N: tl.constexpr,
    DOWN: tl.constexpr, ACROSS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """A program sums one tile of the matrix's gradient over its part of the rows.

    With `SHIFTED`, the shift's gradient follows the matrix's in each line of `sums`.
    """
    n = tl.program_id(0) * DOWN + tl.arange(0, DOWN)
    k = tl.program_id(1) * ACROSS + tl.arange(0, ACROSS)
    part, parts, total = tl.program_id(2), tl.num_programs(2), tl.zeros((DOWN, ACROSS), tl.float32)
    of_shift = tl.zeros((DOWN,), tl.float32)
    for first in range(part * DEPTH, rows, parts * DEPTH):
        row = first + tl.arange(0, DEPTH)
        left, right = _transposed_tile(grad, row, rows, n, N), _tile(x, row, rows, k, K)
        total = tl.dot(left, right, total, input_precision="tf32x3")
        if SHIFTED:
            of_shift += tl.sum(left, axis=1)
    line = sums + part * (N * K + N if SHIFTED else N * K)
    _set_tile(line, total, n, N, k, K)
    if SHIFTED:
        tl.store(line + N * K + n, of_shift, mask=(n < N) & (tl.program_id(1) == 0))
