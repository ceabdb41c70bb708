"""Linear maps and batch norms on a GPU, fused where a whole matrix fits in the registers.

A stage normalises its input, applies its linear map, and accumulates the statistics of the output.
It takes two launches forward and two backward. The arguments are those of the CPU's `Chain`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ngnn.ops.cpu.normalising import RELU, Norm
from ngnn.ops.forms import full_precision
from ngnn.ops.operators import refuse_second_derivative
from ngnn.ops.triton import columns, product_kernels, products
from ngnn.ops.triton.columns import MANY_PARTS, blocks, dense

WIDEST = 64
"""The widest matrix to fuse. A wider one spills out of the registers, and is slower fused."""
FORWARD_ROWS, BACKWARD_ROWS = 64, 32


def chain(x: Tensor, norms: Sequence[Norm | str | None], *parameters: Any) -> Tensor:
    """Run the stages. A map that cannot be fused ends a fused run, and its norm starts the next."""
    run: list[tuple[Any, ...]] = []
    for number, norm in enumerate(norms):
        matrix, shift, weight, bias = parameters[4 * number : 4 * number + 4]
        if max(matrix.shape) <= WIDEST and products.suits_kernels(x, matrix):
            run.append((norm, matrix, shift, weight, bias))
        elif isinstance(norm, Norm):
            x = full_precision(products.linear(_fused(x, run), matrix, None))
            run = [(norm, None, shift, weight, bias)]
        else:
            x, run = products.linear(_fused(x, run), matrix, shift, norm is RELU), []
    return _fused(x, run)


def batch_norm(x: Tensor, norm: Norm, weight: Tensor, bias: Tensor) -> Tensor:
    """Apply batch norm. Unlike the operator, this also updates the running statistics."""
    return _fused(x, [(norm, None, None, weight, bias)])


def _fused(x: Tensor, stages: Sequence[tuple[Any, ...]]) -> Tensor:
    if not stages:
        return x
    norms, parameters = [s[0] for s in stages], [each for s in stages for each in s[1:]]
    return FusedStages.apply(x.contiguous(), norms, *parameters)


def _launch(
    rows: int, matrix: Tensor, tile_rows: int, precision: str
) -> tuple[int, dict[str, Any]]:
    """Return the number of programs of a stage's kernel, and its constants and options."""
    n, k = matrix.shape
    padded_n, padded_k = (max(1 << (width - 1).bit_length(), 16) for width in (n, k))
    if max(padded_n, padded_k) == WIDEST and products.capability(matrix.device) != products.HOPPER:
        tile_rows //= 2
    constants = {"K": k, "N": n, "KP": padded_k, "NP": padded_n, "ROWS": tile_rows}
    parts = min(max(blocks(rows, tile_rows), 1), MANY_PARTS)
    return parts, constants | {"PRECISION": precision, "num_warps": 4, "num_stages": 2}


class FusedStages(torch.autograd.Function):
    """Runs fused stages on a GPU.

    Each stage has four parameters: the linear map's weight (`matrix`) and bias (`shift`), and the
    norm's weight and bias. The first stage may have no matrix. Before a norm, the shift is applied
    to the running mean instead of the rows, so its gradient needs no sum over the rows.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, norms: Sequence[Any], *parameters: Any) -> Tensor:
        rows, before, relu_before = len(x), None, False
        saved: list[Tensor | None] = []
        ctx.relus, ctx.precision = [], products.precision(x.device)
        for number, norm in enumerate(norms):
            matrix, shift, weight, bias = map(dense, parameters[4 * number : 4 * number + 4])
            norm, relu = (None, True) if norm is RELU else (norm, False)
            size = dense(norm.size) if norm else None
            measures = bool(norm and (norm.training or norm.observer))
            if matrix is None:
                y, sums = x, columns.measure(x, size) if measures else None
            else:
                parts, options = _launch(rows, matrix, FORWARD_ROWS, ctx.precision)
                y = x.new_empty(rows, len(matrix))
                sums = x.new_empty(3, parts, len(matrix)) if measures else None
                product_kernels.stage[(parts,)](
                    *(y, sums, x, before, matrix, None if norm else shift),
                    *(size if measures else None, rows, relu_before, relu),
                    **options,
                )
            terms = _terms(norm, y, sums, shift, weight, bias) if norm else None
            ctx.relus.append((relu_before, norm.relu if norm else relu))
            saved += x, before, matrix, y if norm or relu else None, size, terms
            x, before, relu_before = y, terms, bool(norm and norm.relu)
        ctx.save_for_backward(*saved)
        return x if before is None else columns.normalised(x, before, relu_before)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        saved, rows, grad_y = ctx.saved_tensors, len(grad), dense(grad)
        grads: list[Tensor | None] = []
        grad_norm: Any = None
        for number, (relu_before, relu) in reversed(list(enumerate(ctx.relus))):
            x, before, matrix, y, size, terms = saved[6 * number : 6 * number + 6]
            if terms is not None and grad_norm is None:
                grad_norm = columns.norm_gradients(grad_y, y, terms, relu)
            grads[:0] = (None, None) if terms is None else (grad_norm[1], grad_norm[0])
            if matrix is None:
                grad_shift = x.new_empty(x.shape[1]) if ctx.needs_input_grad[3] else None
                grad_y = columns.input_gradient(grad_y, y, size, terms, grad_norm, relu, grad_shift)
                grads[:0] = None, grad_shift
                continue
            parts, options = _launch(rows, matrix, BACKWARD_ROWS, ctx.precision)
            n, k = matrix.shape
            sums = x.new_empty(parts, n * k + n + 2 * k)
            grad_x = torch.empty_like(x) if number or ctx.needs_input_grad[0] else None
            product_kernels.stage_gradients[(parts,)](
                *(grad_x, sums, grad_y, y, size, terms, grad_norm, x, before, matrix),
                *(rows, relu_before, relu),
                **options,
            )
            grad_matrix, grad_shift, earlier = columns.joined(sums).split([n * k, n, 2 * k])
            grads[:0] = grad_matrix.view(n, k), grad_shift
            grad_y, grad_norm = grad_x, None if before is None else earlier.view(2, k)
        needed = zip([grad_y, None, *grads], ctx.needs_input_grad, strict=True)
        return tuple(each if wanted else None for each, wanted in needed)


def _terms(norm: Norm, y: Tensor, sums: Any, shift: Any, weight: Tensor, bias: Tensor) -> Tensor:
    if norm.observer:  # it may set the running statistics that are read next
        norm.observer(*columns.joined_moments(sums, shift))
    running = norm.running_mean, norm.running_var
    sums = sums if norm.training else None
    return columns.statistics(y, sums, shift, weight, bias, *running, update=norm.training)
