"""Linear maps. On AMD processors torch's own products are slow, and leave AVX-512 unused."""

from typing import Any

import torch
from torch import Tensor, nn

from ngnn.ops import forms
from ngnn.ops.chains import AMD, ONEDNN_WINS, can_chain
from ngnn.ops.cpu.normalising import Chain

BLOCK = 512
"""Rows in one product. oneDNN compiles code for each new shape, so all blocks are alike."""
SMALLEST_MATRIX = 96 * 96
"""Below this many entries, a call of oneDNN costs more than it saves."""
FEWEST_CHAINED_ROWS = 2048


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if AMD and forms.eager_on_cpu(x) and x.shape[1:] == weight.shape[1:] and len(x) >= BLOCK:
        single = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if ONEDNN_WINS and single and weight.numel() >= SMALLEST_MATRIX:
            # On a slice of columns, oneDNN falls back on a kernel that is 1,000 times as slow.
            # It also misreads a strided bias.
            dense_bias = None if bias is None else bias.contiguous()
            return _Wide.apply(x.contiguous(), weight.contiguous(), dense_bias)
        if len(x) >= FEWEST_CHAINED_ROWS and can_chain(x, weight):
            return Chain.apply(x, [None], weight, bias, None, None)
    return nn.functional.linear(x, weight, bias)


class _Wide(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _map_rows(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, for_weight, for_bias = ctx.needs_input_grad
        grad_weight = torch.zeros_like(weight) if for_weight else None
        if grad_weight is not None:
            for outputs, inputs in zip(grad.split(BLOCK), x.split(BLOCK), strict=True):
                grad_weight += _product(outputs.T, inputs.T, None, whole=len(inputs) == BLOCK)
        grad_x = _map_rows(grad, weight.T.contiguous(), None) if for_x else None
        return grad_x, grad_weight, grad.sum(0) if for_bias else None


def _map_rows(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = x.new_empty(len(x), len(weight))
    for inputs, outputs in zip(x.split(BLOCK), out.split(BLOCK), strict=True):
        outputs.copy_(_product(inputs, weight, bias, whole=len(inputs) == BLOCK))
    return out


def _product(x: Tensor, weight: Tensor, bias: Tensor | None, whole: bool) -> Tensor:
    if whole:
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return nn.functional.linear(x, weight, bias)
