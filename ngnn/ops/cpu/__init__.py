"""The operators' kernels for a CPU, in Numba."""

from ngnn.ops.cpu.normalising import (
    LinearNorm,
    batch_norm,
    batch_norm_gradients,
    can_fuse,
    moments,
)
from ngnn.ops.cpu.reducing import (
    gather,
    gather_gradients,
    gather_max,
    gather_max_gradient,
    softmax,
    softmax_gradients,
)

__all__ = [
    "LinearNorm", "batch_norm", "batch_norm_gradients", "can_fuse", "gather", "gather_gradients",
    "gather_max", "gather_max_gradient", "moments", "softmax", "softmax_gradients",
]  # fmt: skip
