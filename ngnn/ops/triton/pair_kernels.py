# mypy: ignore-errors
"""The Triton kernel for the products of each subgraph's matrices."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["rows"])
def pair_sums(
    out,
    left,
    right,
    places,
    rows,
    width,
    MODE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Compute out[u,v] = Σ_w left[u,w] right[w,v] in each matrix. All three are `[rows, width]`.

    `places` is `Matrices.places`. `MODE` says which factor is transposed: 1 for the left, 2 for the
    right, and 0 for neither. Each program computes one tile of `out`.
    """
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    u = tl.load(places + 3 * row, mask=row < rows, other=0)
    v = tl.load(places + 3 * row + 1, mask=row < rows, other=0)
    n = tl.load(places + 3 * row + 2, mask=row < rows, other=0)
    first, in_width = row - u * n - v, (column < width)[None, :]
    total = tl.zeros((ROWS, COLUMNS), out.dtype.element_ty)
    w, longest = 0, tl.max(n, axis=0)
    while w < longest:
        in_left = first + (w * n + u if MODE == 1 else u * n + w)
        in_right = first + (v * n + w if MODE == 2 else w * n + v)
        mask = (w < n)[:, None] & in_width
        a = tl.load(left + in_left[:, None] * width + column[None, :], mask=mask, other=0)
        b = tl.load(right + in_right[:, None] * width + column[None, :], mask=mask, other=0)
        total += a * b
        w += 1
    mask = (row < rows)[:, None] & in_width
    tl.store(out + row[:, None] * width + column[None, :], total, mask=mask)
