"""The sparse operators on a GPU. Each backward pass is a reduction along the inverse grouping."""

from typing import Any, NamedTuple

from torch import Tensor

from ngnn.ops.plain import Index
from ngnn.ops.triton import segment_kernels as kernels
from ngnn.ops.triton.columns import TILE, blocks, dense, tile_columns

CHUNK = 256
"""A group of more entries is split over several programs."""
FEW_ENTRIES, MANY_ENTRIES = 4, 32
"""The entries of a group that are loaded at once, where groups are short and long."""

Rows = tuple[Tensor | None, Tensor | None]
"""A matrix, and the row of it for each entry."""
ABSENT: Rows = None, None


class Segments(NamedTuple):
    group: Any
    ptr: Any
    order: Tensor | None


def _unpacked(index: Index) -> list[Segments]:
    return [Segments(*index[at : at + 3]) for at in range(0, 12, 3)]


def _reduce(
    by: Segments,
    like: Tensor,
    mode: Any,
    a: Rows,
    weight: Tensor | None = None,
    p: Rows = ABSENT,
    q: Rows = ABSENT,
    own: Rows = ABSENT,
    scale: Tensor | None = None,
) -> Tensor:
    rows, count, width = len(by.ptr) - 1, len(by.group), like.shape[1]
    out, columns, partial = like.new_empty(rows, width), tile_columns(width), None
    if not out.numel():
        return out
    terms = [dense(each) for each in (by.ptr, by.order, weight, *a, *p, *q)]
    if count >= CHUNK:
        partial = like.new_empty(count // CHUNK, width)
        kernels.chunks[len(partial), blocks(width, columns)](
            partial, by.group, *terms, width, mode.value, CHUNK, MANY_ENTRIES, columns
        )
    entries = MANY_ENTRIES if count > 2 * FEW_ENTRIES * rows else FEW_ENTRIES
    tile_rows = TILE // (entries * columns)
    scale_stride = int(scale is not None and scale.numel() > 1)
    kernels.groups[blocks(rows, tile_rows), blocks(width, columns)](
        *(out, partial, *terms, *map(dense, own), dense(scale), scale_stride, rows, width),
        *(mode.value, CHUNK, tile_rows, entries, columns),
    )
    return out


def _dots(count: int, a: tuple[Tensor, Tensor | None], b: Rows) -> Tensor:
    out, width = a[0].new_empty(count), a[0].shape[1]
    if count:
        rows = TILE // (columns := tile_columns(width))
        kernels.dots[(blocks(count, rows),)](
            out, *map(dense, (*a, *b)), count, width, rows, columns
        )
    return out


def gather(
    x: Tensor,
    weight: Tensor | None,
    edge_x: Tensor | None,
    scale: Tensor | None,
    index: Index,
    rows: int,
) -> Tensor:
    target, source, edge, own = _unpacked(index)
    if target.group is None:
        return x.index_select(0, source.group)
    mode = kernels.SUM if edge_x is None else kernels.RELU
    own_term = ABSENT if scale is None else (x, own.group)
    return _reduce(
        target,
        x,
        mode,
        (x, source.group),
        weight,
        q=(edge_x, edge.group),
        own=own_term,
        scale=scale,
    )


def gather_gradients(
    grad: Tensor,
    x: Tensor | None,
    weight: Tensor | None,
    edge_x: Tensor | None,
    scale: Tensor | None,
    index: Index,
    rows: int,
    learns_weight: bool,
) -> tuple[Tensor, ...]:
    (target, source, edge, own), grad, x = _unpacked(index), grad.contiguous(), dense(x)
    grad_weight, grad_edge_x, grad_scale = (grad.new_empty(0) for _ in range(3))
    if source.group is None:
        grad_x = grad.index_select(0, target.group)
        grad_x = grad_x if weight is None else grad_x.mul_(weight[:, None])
        return grad_x, grad_weight, grad_edge_x, grad_scale
    own_term: Rows = ABSENT
    if scale is not None:
        grad_scale = _dots(len(grad), (grad, None), (x, own.group)).sum_to_size(scale.shape)
        own_term = grad, None
        if own.group is not None:
            each, scale = (scale, None) if scale.numel() > 1 else (None, scale)
            own_term = _reduce(own, grad, kernels.SUM, (grad, None), each), None
    mode = kernels.SUM if edge_x is None else kernels.WHERE_POSITIVE
    terms = mode, (grad, target.group), weight, (x, source.group), (edge_x, edge.group)
    if edge_x is not None:
        grad_edge_x = _reduce(edge, grad, *terms)
    if learns_weight:
        grad_weight = _dots(len(source.group), (grad, target.group), (x, source.group))
    return _reduce(source, grad, *terms, own_term, scale), grad_weight, grad_edge_x, grad_scale


def gather_max(x: Tensor, index: Index, rows: int) -> Tensor:
    target, source, _, _ = _unpacked(index)
    return _reduce(target, x, kernels.MAX, (x, source.group))


def gather_max_gradient(grad: Tensor, x: Tensor, out: Tensor, index: Index) -> Tensor:
    target, source, _, _ = _unpacked(index)
    tied = (x, source.group), (out, target.group)
    share = grad / _reduce(target, x, kernels.WHERE_EQUAL, ABSENT, None, *tied).clamp_(min=1)
    if source.group is None:
        return share.index_select(0, target.group).mul_(x == out.index_select(0, target.group))
    return _reduce(source, x, kernels.WHERE_EQUAL, (share, target.group), None, *tied)


def _per_group(by: Segments, mode: Any, values: Tensor) -> Tensor:
    return _reduce(by, values[:, None], mode, (values, None))[:, 0]


def softmax(
    score: Tensor, own_score: Tensor, weight: Tensor | None, index: Index
) -> tuple[Tensor, Tensor]:
    by = _unpacked(index)[0]
    ahead = score - own_score.index_select(0, by.group)
    lead = _per_group(by, kernels.MAX, ahead).clamp_(min=0)
    mass, own_mass = (ahead - lead.index_select(0, by.group)).exp_(), (-lead).exp_()
    if weight is not None:  # padding lies in no segment, so its mass has no bound
        mass = mass.clamp_(max=1).mul_(weight)
    total = _per_group(by, kernels.SUM, mass) + own_mass
    return mass / total.index_select(0, by.group), own_mass / total


def softmax_gradients(
    grad: Tensor, own_grad: Tensor, share: Tensor, own_share: Tensor, index: Index
) -> tuple[Tensor, Tensor]:
    by = _unpacked(index)[0]
    mean = _per_group(by, kernels.SUM, share * grad).addcmul_(own_share, own_grad)
    return share * (grad - mean.index_select(0, by.group)), own_share * (own_grad - mean)
