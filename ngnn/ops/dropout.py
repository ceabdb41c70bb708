"""Dropout that stores no mask. On a CPU, torch's dropout spends most of its time drawing one."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from ngnn.ops.cpu.process import array, kernel, threads
from ngnn.ops.forms import eager_on_cpu, full_precision


class Dropout(nn.Dropout):
    """A drop-in `torch.nn.Dropout` that is faster on a CPU, where it stores no mask.

    In training it zeroes each entry with probability `p`, and scales the others by 1 / (1 - p). It
    follows torch's seed, but on a CPU it draws other masks than torch's module. Dropout makes equal
    copies differ, so apply it only to unshared rows or to pooled vectors.

    Args:
        p: The probability that an entry is zeroed.

    Shapes:
        x, output: `[rows, width]`
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        if not (eager_on_cpu(x) and x.dim() == 2 and self.p < 1):
            return super().forward(x)
        keys = torch.randint(-(2**31), 2**31, (sum(x.shape),), dtype=torch.int32).numpy()
        return _Drop.apply(full_precision(x), keys.view(np.uint32), self.p)


class _Drop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, keys: np.ndarray, p: float) -> Tensor:
        ctx.keys, ctx.p = keys, p
        threads()
        out = x.new_empty(x.shape)
        _drop(out.numpy(), array(x), keys[: len(x)], keys[len(x) :], p)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Drop.apply(grad, ctx.keys, ctx.p), None, None


@kernel
def _drop(
    out: np.ndarray, x: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray, p: float
) -> None:
    """Write `x` with dropout to `out`. Both are `[rows, width]`.

    An entry's random number is MurmurHash3's finaliser of its row's key plus its column's key.
    """
    u32 = np.uint32
    threshold, gain, zero = u32(p * 2**32), x.dtype.type(1 / (1 - p)), x.dtype.type(0)
    for r in prange(len(x)):
        for c in range(x.shape[1]):
            draw = u32(row_keys[r] + column_keys[c])
            draw = u32(u32(draw ^ (draw >> u32(16))) * u32(0x85EBCA6B))
            draw = u32(u32(draw ^ (draw >> u32(13))) * u32(0xC2B2AE35))
            out[r, c] = x[r, c] * (gain if draw >= threshold else zero)
