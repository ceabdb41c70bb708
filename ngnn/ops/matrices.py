"""Products of square matrices of different sizes, which PPGN needs for each subgraph."""

from dataclasses import dataclass
from math import isqrt
from typing import Any

import torch
from torch import Tensor

from ngnn.ops import forms, operators, plain
from ngnn.ops.forms import full_precision


@dataclass(frozen=True, eq=False)
class Matrices:
    """The layout of a batch of square matrices, stored with one row for each matrix entry.

    The matrices follow one another, each in row-major order.
    """

    places: Tensor
    """Each entry's row, column and matrix size, as int32 `[entries, 3]`. All are 0 for padding."""
    largest: int
    """An upper bound on the number of rows of a matrix."""

    def multiply(self, left: Tensor, right: Tensor) -> Tensor:
        """Return out[u,v] = Σ_w left[u,w] ⊙ right[w,v] within each matrix, and 0 for padding.

        Shapes:
            left, right and the output: `[entries, channels]`.
        """
        entries = len(self.places)
        if left.dim() != 2 or len(left) != entries or left.shape != right.shape:
            raise ValueError(  # the kernels check no bounds
                f"Expected two matrices of {entries} rows and one width, but got "
                f"{list(left.shape)} and {list(right.shape)}."
            )
        left = full_precision(left)
        right = right.to(left.dtype)
        if forms.has_kernels(left):
            return operators.pair_product(left, right, self.places)
        return _PlainProduct.apply(left, right, self.places, min(self.largest, isqrt(entries)))


class _PlainProduct(torch.autograd.Function):
    """The product in plain torch, with a backward pass that saves only the two factors."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, places: Tensor, largest: int) -> Tensor:
        ctx.save_for_backward(left, right, places)
        ctx.largest = largest
        return plain.pair_product(left, right, places, largest)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        left, right, places = ctx.saved_tensors
        u, v, n = places.unbind(1)
        mirror = torch.arange(len(places), device=places.device) + (v - u) * (n - 1)
        grad_left = plain.pair_product(grad, right[mirror], places, ctx.largest)
        return grad_left, plain.pair_product(left[mirror], grad, places, ctx.largest), None, None
