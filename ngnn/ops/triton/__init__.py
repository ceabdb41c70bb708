"""The operators' GPU kernels, in Triton. `ngnn.ops.operators` gives their formulas and shapes.

No kernel uses atomic additions, so results are exactly reproducible.
"""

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
