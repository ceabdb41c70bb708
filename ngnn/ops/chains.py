"""Linear maps with batch norms between them, which a CPU runs in few passes over the rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, backends, nn

from ngnn.ops import forms
from ngnn.ops.cpu.normalising import Chain, Norm
from ngnn.ops.cpu.process import processor_has
from ngnn.ops.norm import BatchNorm

AMD = processor_has("sse4a")  # only AMD has it
ONEDNN_WINS = (
    AMD and backends.cpu.get_cpu_capability() == "AVX512" and backends.mkldnn.is_available()
)
LARGEST_MATRIX = 512 * 512 if AMD and not ONEDNN_WINS else 128 * 128
"""For maps of more entries, a library's products are the faster."""

Stage = tuple[nn.Linear, BatchNorm | None, Tensor | None]
"""A map, the norm that follows it, and the rows' sizes for that."""


def can_chain(x: Tensor, matrix: Tensor) -> bool:
    fits = x.dim() == 2 and x.dtype == matrix.dtype and matrix.numel() <= LARGEST_MATRIX
    return fits and forms.eager_on_cpu(x) and not torch.is_autocast_enabled("cpu")


def chain(stages: Sequence[Stage], x: Tensor) -> Tensor:
    """Every stage has a norm, but perhaps the last."""
    norms: list[Norm | None] = []
    parameters: list[Tensor | None] = []
    rows, width = x.shape
    for linear, norm, size in stages:
        if linear.in_features != width or (size is not None and size.shape != (rows,)):
            raise ValueError(  # the kernels check no bounds
                f"Expected [rows, {linear.in_features}] and a size for each, not {list(x.shape)}."
            )
        width = linear.out_features
        if norm is None:
            norms.append(None)
            parameters += linear.weight, linear.bias, None, None
        elif norm.weight.shape != (width,):
            raise ValueError(f"A batch norm of width {len(norm.weight)} follows a map to {width}.")
        else:
            size = None if size is None else size.to(x.dtype)
            statistics = norm.running_mean, norm.running_var
            norms.append(Norm(*statistics, size, norm.training, norm.relu, norm.observer))
            parameters += linear.weight, linear.bias, norm.weight, norm.bias
    return Chain.apply(x, norms, *parameters)
