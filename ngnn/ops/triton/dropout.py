# mypy: ignore-errors
"""Dropout on a GPU that stores no mask, since its backward pass draws the same one again."""

import triton
import triton.language as tl

BLOCK = 1024


def drop(out, x, key, call, p):
    """Write `x` with dropout to `out`. The mask depends on `key + call` and each entry's index."""
    if count := x.numel():
        keyed_dropout[(triton.cdiv(count, BLOCK),)](out, x, key, call, count, p, BLOCK)


@triton.jit(do_not_specialize=["call", "count"])
def keyed_dropout(out, x, key, call, count, p, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < count)
    gain = tl.where(tl.rand(tl.load(key) + call, at.to(tl.uint32)) >= p, 1 / (1 - p), 0)
    tl.store(out + at, (values * gain).to(out.dtype.element_ty), mask=at < count)
