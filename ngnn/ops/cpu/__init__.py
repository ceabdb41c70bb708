"""The operators' CPU kernels, in Numba. `ngnn.ops.operators` gives their formulas and shapes."""

from ngnn.ops.cpu.normalising import (
    batch_norm,
    batch_norm_gradients,
    moments,
)
from ngnn.ops.cpu.pair_products import pair_product, pair_product_gradients
from ngnn.ops.cpu.reducing import (
    gather,
    gather_gradients,
    gather_max,
    gather_max_gradient,
    softmax,
    softmax_gradients,
)

__all__ = [
    "batch_norm", "batch_norm_gradients", "gather", "gather_gradients",
    "gather_max", "gather_max_gradient", "moments", "pair_product", "pair_product_gradients",
    "softmax", "softmax_gradients",
]  # fmt: skip
