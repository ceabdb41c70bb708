"""The sparse operators on a CPU: wrappers that pass tensors to the Numba kernels."""

import numpy as np
import torch
from torch import Tensor

from ngnn.ops.cpu import sparse_kernels as kernels
from ngnn.ops.cpu.process import array, optional, threads
from ngnn.ops.plain import Index

ABSENT = np.empty(0, np.int32)


def _indices(*tensors: Tensor | None) -> tuple[np.ndarray, ...]:
    return tuple([ABSENT if tensor is None else tensor.numpy() for tensor in tensors])


def _is_pooling(index: Index) -> bool:
    """Return True if the index has a target but no source, so that each row is one entry."""
    return index[0] is not None and index[3] is None


def _terms(
    like: np.ndarray,
    weight: Tensor | None,
    edge_x: Tensor | None,
    scale: Tensor | None,
    base: Tensor | None,
    shift: float,
) -> tuple[np.ndarray, ...]:
    scales = optional(scale, like).reshape(-1)
    scales = scales + shift if shift else scales
    return optional(weight, like), optional(edge_x, like, 2), scales, optional(base, like, 2)


def gather(
    x: Tensor,
    weight: Tensor | None,
    edge_x: Tensor | None,
    scale: Tensor | None,
    index: Index,
    rows: int,
    base: Tensor | None,
    totals: Tensor | None,
    shift: float,
) -> Tensor:
    target, ptr, order, source, _, _, edge, _, _, own, _, _ = index
    if _is_pooling(index) and (ptr is None or order is not None):
        spread = [None, None, None, target, *[None] * 8]
        out = gather_gradients(x, None, weight, None, None, spread, rows, False, base, None, 0)[0]
    else:
        out, values = x.new_empty(rows, x.shape[1]), array(x)
        terms = _terms(values, weight, edge_x, scale, base, shift)
        kernels.gather(out.numpy(), values, _indices(ptr, source, edge, own), terms, threads())
    return out if totals is None else out.div_(totals.clamp(min=1))


def gather_gradients(
    grad: Tensor,
    x: Tensor | None,
    weight: Tensor | None,
    edge_x: Tensor | None,
    scale: Tensor | None,
    index: Index,
    rows: int,
    learns_weight: bool,
    base: Tensor | None,
    totals: Tensor | None,
    shift: float,
) -> tuple[Tensor, ...]:
    target, ptr, _, source, _, _, edge, _, _, own, _, _ = index
    if totals is not None:
        grad = grad / totals.clamp(min=1)
    if _is_pooling(index):
        spread = [None, None, None, target, *[None] * 8]
        grad_x = gather(grad, weight, None, None, spread, rows, base, None, 0)
        return grad_x, *(grad.new_empty(0) for _ in range(3))
    grad_x, values = grad.new_empty(rows, grad.shape[1]), array(grad)
    grad_weight, grad_edge_x, grad_scale = kernels.scatter(
        grad_x.numpy(),
        values,
        values if x is None else array(x),
        _indices(ptr, source, edge, own),
        _terms(values, weight, edge_x, scale, base, shift),
        learns_weight,
        threads(),
    )
    return (
        grad_x,
        torch.from_numpy(grad_weight),
        torch.from_numpy(grad_edge_x.reshape(0) if edge_x is None else grad_edge_x),
        torch.from_numpy(grad_scale if scale is None else grad_scale.reshape(scale.shape)),
    )


def gather_max(x: Tensor, index: Index, rows: int) -> Tensor:
    target, source = _indices(index[0], index[3])
    return torch.from_numpy(kernels.largest(array(x), target, source, int(rows)))


def gather_max_gradient(grad: Tensor, x: Tensor, out: Tensor, index: Index) -> Tensor:
    arrays = *map(array, (grad, x, out)), *_indices(index[0], index[3])
    return torch.from_numpy(kernels.largest_gradient(*arrays))


def softmax(
    score: Tensor, own_score: Tensor, weight: Tensor | None, index: Index
) -> tuple[Tensor, ...]:
    scores = array(score), array(own_score)
    attention = kernels.softmax(*scores, optional(weight, scores[0]), *_indices(index[0]))
    return tuple(map(torch.from_numpy, attention))


def softmax_gradients(
    grad: Tensor, own_grad: Tensor, attention: Tensor, own_attention: Tensor, index: Index
) -> tuple[Tensor, ...]:
    arrays = *map(array, (grad, own_grad, attention, own_attention)), *_indices(index[0])
    return tuple(map(torch.from_numpy, kernels.softmax_gradients(*arrays)))
