"""The operators' kernels for a GPU, in Triton. None uses atomics, so a run repeats exactly."""

from ngnn.ops.triton.columns import batch_norm, batch_norm_gradients
from ngnn.ops.triton.pair_products import pair_product, pair_product_gradients
from ngnn.ops.triton.segments import (
    gather,
    gather_gradients,
    gather_max,
    gather_max_gradient,
    softmax,
    softmax_gradients,
)

__all__ = [
    "batch_norm", "batch_norm_gradients", "gather", "gather_gradients", "gather_max",
    "gather_max_gradient", "pair_product", "pair_product_gradients", "softmax", "softmax_gradients",
]  # fmt: skip
