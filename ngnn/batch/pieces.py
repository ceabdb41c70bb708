"""Running a model on a batch that is too large for one pass, one piece at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.ops.bag import Bag, Batch
from ngnn.ops.norm import NORMS


@dataclass(frozen=True, eq=False)
class Pieces(Batch):
    """Holds a batch as several bags, each of which is built when needed and then freed."""

    pieces: Sequence[Callable[[], Bag]]
    weights: Sequence[float]
    """The fraction of the batch's copies that is in each piece."""
    inputs: Sequence[Tensor] = ()
    """The tensors that the pieces read and that need a gradient, such as learned features."""


def piecewise(module: nn.Module, encode: Callable[[Bag], Tensor], batch: Pieces) -> Tensor:
    """Apply `encode`, a method of `module`, to each piece, and concatenate the results.

    The backward pass computes each piece again. Running statistics are updated once, by the
    weighted mean of the updates that the pieces would make separately.
    """
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    return _Piecewise.apply(module, encode, batch, *parameters, *batch.inputs)


def _statistics(module: nn.Module) -> list[Tensor]:
    """Return the running statistics, and the batch counters of norms without momentum."""
    counters = [
        norm.num_batches_tracked
        for norm in module.modules()
        if isinstance(norm, NORMS) and norm.num_batches_tracked is not None
        if norm.momentum is None
    ]
    return [buffer for buffer in module.buffers() if buffer.is_floating_point()] + counters


def _assign(buffers: list[Tensor], values: list[Tensor]) -> None:
    for buffer, value in zip(buffers, values, strict=True):
        buffer.copy_(value)


class _Piecewise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        module: nn.Module,
        encode: Callable[[Bag], Tensor],
        batch: Pieces,
        *leaves: Tensor,
    ) -> Tensor:
        ctx.module, ctx.encode, ctx.batch, ctx.leaves = module, encode, batch, leaves
        device = batch.by_graph.index.device
        ctx.generator = torch.cuda if device.type == "cuda" else torch
        ctx.random_state = ctx.generator.get_rng_state()
        ctx.autocast = device.type, torch.bfloat16, torch.is_autocast_enabled(device.type)
        buffers = _statistics(module)
        ctx.before = [buffer.clone() for buffer in buffers]
        after = [buffer.clone() for buffer in buffers]
        outputs = []
        for piece, weight in zip(batch.pieces, batch.weights, strict=True):
            outputs.append(encode(piece()))
            for total, buffer, start in zip(after, buffers, ctx.before, strict=True):
                if buffer.is_floating_point():
                    total += weight * (buffer - start)
                else:  # all the pieces count as one batch
                    total.clamp_(min=buffer)
            _assign(buffers, ctx.before)
        _assign(buffers, after)
        ctx.lengths = [len(output) for output in outputs]
        return torch.cat(outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        buffers = _statistics(ctx.module)
        after, random_state = [buffer.clone() for buffer in buffers], ctx.generator.get_rng_state()
        ctx.generator.set_rng_state(ctx.random_state)  # dropout must drop the same entries again
        totals: list[Tensor | None] = [None] * len(ctx.leaves)
        for piece, piece_grad in zip(ctx.batch.pieces, grad.split(ctx.lengths), strict=True):
            _assign(buffers, ctx.before)
            with torch.enable_grad(), torch.autocast(*ctx.autocast):
                output = ctx.encode(piece())
            if not output.requires_grad:  # everything before the pooling is frozen
                break
            parts = torch.autograd.grad(output, ctx.leaves, piece_grad, allow_unused=True)
            del output  # its graph holds the piece's indices
            totals = [
                part if total is None else total if part is None else total + part
                for total, part in zip(totals, parts, strict=True)
            ]
        _assign(buffers, after)
        ctx.generator.set_rng_state(random_state)
        return None, None, None, *totals
