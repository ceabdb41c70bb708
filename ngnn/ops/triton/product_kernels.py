# mypy: ignore-errors
"""Triton kernels for linear maps from `K` to `N` columns.

The weight (`matrix`) is `[N, K]`, as in torch, and the bias (`shift`) is `[N]`. The `stage` kernels
hold the whole matrix, padded to `[NP, KP]`, and apply the batch norms on either side of it. The
`wide` kernels go through a larger matrix in tiles. Offsets have 32 bits.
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
    """Compute `y = norm(x) @ matrix.T + shift`, from `[rows, K]` to `[rows, N]`.

    `before` holds the terms of the norm. If `sums`, `[3, programs, N]`, is given, it gets each
    program's count, mean and squared deviations of `y`.
    """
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
    grad_x, sums, grad, y, size, terms, grad_norm, x, before, matrix, rows,
    RELU_BEFORE: tl.constexpr, RELU: tl.constexpr, K: tl.constexpr, N: tl.constexpr,
    KP: tl.constexpr, NP: tl.constexpr, ROWS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """Backpropagate `grad`, `[rows, N]`, through the norm `terms` and the map, into `grad_x`.

    `grad_x`, `[rows, K]`, is the gradient at the output of the earlier norm, `before`. `grad_norm`
    holds the gradients of the later norm's bias and weight. Each program writes a row of `sums`:
    its partial gradients of the matrix, the shift, and the earlier norm's bias and weight.
    """
    part, parts, k, n = tl.program_id(0), tl.num_programs(0), tl.arange(0, KP), tl.arange(0, NP)
    weights = _tile(matrix, n, N, k, K)
    grad_matrix, grad_shift = tl.zeros((NP, KP), tl.float32), tl.zeros((NP,), tl.float32)
    grad_bias, grad_weight = tl.zeros((KP,), tl.float32), tl.zeros((KP,), tl.float32)
    for first in range(part * ROWS, rows, parts * ROWS):
        row = first + tl.arange(0, ROWS)
        g = _tile(grad, row, rows, n, N)
        if terms is not None:
            centred, out = _normed(_tile(y, row, rows, n, N), terms, False, N, NP)
            if RELU:
                g = tl.where(out <= 0, 0, g)
            slope = _term(grad_norm, 1, N, NP) * _term(terms, 3, N, NP)
            correction = _term(grad_norm, 0, N, NP)[None, :] + centred * slope[None, :]
            g -= correction * _sizes(size, row, rows, x) * _term(terms, 4, N, NP)[None, :]
            g *= _term(terms, 1, N, NP)[None, :]
        else:
            if RELU:
                g = tl.where(_tile(y, row, rows, n, N) <= 0, 0, g)
            grad_shift += tl.sum(g, axis=0)
        inputs = _tile(x, row, rows, k, K)
        if before is not None:
            earlier, inputs = _normed(inputs, before, RELU_BEFORE, K, KP)
        grad_matrix += tl.dot(tl.trans(g), inputs, input_precision=PRECISION)
        if grad_x is not None:
            passed = tl.dot(g, weights, input_precision=PRECISION)
            _set_tile(grad_x, passed, row, rows, k, K)
            if before is not None:
                if RELU_BEFORE:
                    passed = tl.where(inputs <= 0, 0, passed)
                grad_bias += tl.sum(passed, axis=0)
                grad_weight += tl.sum(passed * earlier, axis=0)
    if terms is not None:  # a batch's own mean cancels the shift, but a running mean does not
        fixed = (_term(terms, 4, N, NP) == 0) & (part == 0)
        grad_shift = tl.where(fixed, _term(terms, 1, N, NP) * _term(grad_norm, 0, N, NP), 0)
    if before is not None:
        grad_weight *= _term(before, 3, K, KP)
    line = sums + part * (N * K + N + 2 * K)
    _set_tile(line, grad_matrix, n, N, k, K)
    _set_term(line + N * K, 0, grad_shift, N, NP)
    _set_term(line + N * K + N, 0, grad_bias, K, KP)
    _set_term(line + N * K + N, 1, grad_weight, K, KP)


@triton.jit(do_not_specialize=["rows"])
def wide_map(
    y, x, matrix, shift, rows,
    TRANSPOSED: tl.constexpr, RELU: tl.constexpr, K: tl.constexpr, N: tl.constexpr,
    DOWN: tl.constexpr, ACROSS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """Compute `y = x @ matrix.T + shift`, from `[rows, K]` to `[rows, N]`.

    Each program computes one tile of `y`. Consecutive programs read the same rows of `x`.
    """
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
    """Compute partial sums of `grad.T @ x`, the matrix's gradient, into `sums`, `[parts, N * K]`.

    Each program sums one tile over its part of the rows. With `SHIFTED`, each row of `sums` has `N`
    more columns, for the shift's gradient.
    """
    n = tl.program_id(0) * DOWN + tl.arange(0, DOWN)
    k = tl.program_id(1) * ACROSS + tl.arange(0, ACROSS)
    part, parts, total = tl.program_id(2), tl.num_programs(2), tl.zeros((DOWN, ACROSS), tl.float32)
    grad_shift = tl.zeros((DOWN,), tl.float32)
    for first in range(part * DEPTH, rows, parts * DEPTH):
        row = first + tl.arange(0, DEPTH)
        left, right = _transposed_tile(grad, row, rows, n, N), _tile(x, row, rows, k, K)
        total = tl.dot(left, right, total, input_precision="tf32x3")
        if SHIFTED:
            grad_shift += tl.sum(left, axis=1)
    line = sums + part * (N * K + N if SHIFTED else N * K)
    _set_tile(line, total, n, N, k, K)
    if SHIFTED:
        tl.store(line + N * K + n, grad_shift, mask=(n < N) & (tl.program_id(1) == 0))
