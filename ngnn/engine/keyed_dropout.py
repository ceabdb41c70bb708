"""Dropout whose masks are computed from a key on the device, instead of torch's generator.

CUDA graphs that run at the same time would all draw from that generator, so each model's results
would depend on the others.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MOST_CALLS = 2**12
"""The distance between the keys of consecutive steps. Each dropout call in a step uses the next
key."""


class KeyedDropout(TorchFunctionMode):
    """Replaces `torch.nn.functional.dropout` within its block. `key` is an int64 scalar."""

    def __init__(self, key: Tensor) -> None:
        super().__init__()
        self.key, self.calls = key, 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        named = named or {}
        if function is torch.nn.functional.dropout and named["training"] and 0 < named["p"] < 1:
            self.calls += 1
            dropped = _KeyedDrop.apply(arguments[0], self.key, self.calls, named["p"])
            return arguments[0].copy_(dropped) if named["inplace"] else dropped
        return function(*arguments, **named)


class _KeyedDrop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *mask: Any) -> Tensor:
        from ngnn.ops.triton import dropout  # imports Triton

        ctx.mask, out = mask, x.new_empty(x.shape)
        dropout.drop(out, x.contiguous(), *mask)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _KeyedDrop.apply(grad, *ctx.mask), None, None, None


def check(device: torch.device) -> None:
    """Raise unless the kernel zeroes the right fraction of the entries, and scales the others."""
    with KeyedDropout(torch.ones((), dtype=torch.int64, device=device)):
        values = torch.nn.functional.dropout(torch.ones(4096, device=device), 0.5)
    if set(values.tolist()) != {0, 2} or abs(values.mean() - 1) > 0.1:
        raise ArithmeticError("its dropout kernel gives wrong values.")
