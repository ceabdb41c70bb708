"""The sparse operators on a GPU. Each backward pass is a reduction along the inverse grouping."""

from typing import Any, NamedTuple

from torch import Tensor

from ngnn.ops.hubs import may_have_hub
from ngnn.ops.plain import Index
from ngnn.ops.triton import segment_kernels as kernels
from ngnn.ops.triton.columns import TILE, blocks, dense, tile_columns

CHUNK = 64
"""The number of entries of a hub that one program reduces."""
MANY_ENTRIES = 32
"""The number of entries of a long group that are loaded at once."""
MAX_GROUPS = 32
"""The most groups for one program. With more, narrow rows spill registers on sm_75."""

IndexedMatrix = tuple[Tensor | None, Tensor | None]
"""A matrix, and the index that selects one of its rows for each entry."""
ABSENT: IndexedMatrix = None, None


class Segments(NamedTuple):
    """The `index`, `ptr` and `order` of a `Grouping`."""

    group: Any
    ptr: Any
    order: Tensor | None


def _unpacked(index: Index) -> list[Segments]:
    return [Segments(*index[at : at + 3]) for at in range(0, 12, 3)]


class Entries(NamedTuple):
    """The operands that make up each entry's value, as `segment_kernels` describes."""

    mode: Any
    a: IndexedMatrix
    weight: Tensor | None = None
    p: IndexedMatrix = ABSENT
    q: IndexedMatrix = ABSENT
    a_totals: Tensor | None = None

    def tensors(self) -> list[Tensor | None]:
        return [dense(each) for each in (self.weight, self.a_totals, *self.a, *self.p, *self.q)]


class OwnTerm(NamedTuple):
    """The term `(shift + scale) * rows` that is added to each group's sum.

    If `dots` is given, the kernel also writes each row's dot product with `dotted` to it.
    """

    rows: IndexedMatrix = ABSENT
    scale: Tensor | None = None
    shift: float = 0.0
    dots: Tensor | None = None
    dotted: Tensor | None = None

    def arguments(self) -> list[Any]:
        stride = int(self.scale is not None and self.scale.numel() > 1)
        return [*map(dense, (*self.rows, self.scale)), stride, self.dots, self.dotted]


NO_OWN_TERM = OwnTerm()


def _tiling(rows: int, count: int, columns: int) -> tuple[int, int, int]:
    """Return the groups per program, the entries loaded per group, and the longest short group."""
    if count > 48 * rows:
        return 1, 16, 16
    entries, short = (16, 64) if count > 8 * rows else (4, 8)
    return min(TILE // (entries * columns), MAX_GROUPS), entries, short


def _reduce(
    by: Segments,
    like: Tensor,
    entries: Entries,
    own: OwnTerm = NO_OWN_TERM,
    base: Tensor | None = None,
    totals: Tensor | None = None,
) -> Tensor:
    rows, count, width = len(by.ptr) - 1, len(by.group), like.shape[1]
    out, columns, partial = like.new_empty(rows, width), tile_columns(width), None
    if not out.numel():
        return out
    terms, mode = [dense(by.ptr), dense(by.order), *entries.tensors()], entries.mode.value
    if may_have_hub(by.ptr, count):
        partial = like.new_empty(count // CHUNK, width)
        kernels.chunks[len(partial), blocks(width, columns)](
            partial, dense(by.group), *terms, width, mode, CHUNK, MANY_ENTRIES, columns
        )
    tiling = _tiling(rows, count, columns)
    kernels.groups[blocks(rows, tiling[0]), blocks(width, columns)](
        *(out, partial, *terms, dense(base), dense(totals), *own.arguments(), rows),
        *(width, mode, own.shift, CHUNK, *tiling, MANY_ENTRIES, columns),
    )
    return out


def _spread(rows: int, like: Tensor, entries: Entries, base: Tensor | None = None) -> Tensor:
    width = like.shape[1]
    out, columns = like.new_empty(rows, width), tile_columns(width)
    if out.numel():
        kernels.spread[blocks(rows, TILE // columns), blocks(width, columns)](
            *(out, dense(base), *entries.tensors(), int(rows)),
            *(width, entries.mode.value, TILE // columns, columns),
        )
    return out


def _dots(count: int, a: tuple[Tensor, Tensor | None], b: IndexedMatrix) -> Tensor:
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
    base: Tensor | None,
    totals: Tensor | None,
    shift: float,
) -> Tensor:
    target, source, edge, own = _unpacked(index)
    mode = kernels.SUM if edge_x is None else kernels.RELU
    entries = Entries(mode, (x, source.group), weight, q=(edge_x, edge.group))
    if target.group is None:
        return _spread(rows, x, entries, base)
    own_term = NO_OWN_TERM if scale is None else OwnTerm((x, own.group), scale, shift)
    return _reduce(target, x, entries, own_term, base, totals)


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
    (target, source, edge, own), grad, x = _unpacked(index), grad.contiguous(), dense(x)
    grad_weight, grad_edge_x, grad_scale = (grad.new_empty(0) for _ in range(3))
    entries = Entries(kernels.SUM, (grad, target.group), weight, a_totals=totals)
    if edge_x is not None:
        inputs = (x, source.group), (edge_x, edge.group)
        entries = Entries(kernels.WHERE_POSITIVE, entries.a, weight, *inputs)
    if source.group is None:
        grad_x = _spread(rows, grad, entries, base)
        if edge_x is not None:  # without `base`, grad_x equals the messages' gradient
            messages = Entries(kernels.SUM, (grad_x, None)) if base is None else entries
            grad_edge_x = _reduce(edge, grad, messages)
        return grad_x, grad_weight, grad_edge_x, grad_scale
    if edge_x is not None:
        grad_edge_x = _reduce(edge, grad, entries)
    if learns_weight:
        grad_weight = _dots(len(source.group), (grad, target.group), (x, source.group))
    if scale is None:
        return _reduce(source, grad, entries, base=base), grad_weight, grad_edge_x, grad_scale
    if own.group is not None and scale.numel() > 1:
        scaled = Entries(kernels.SUM, (grad, None), scale + shift if shift else scale)
        grad_x = _reduce(source, grad, entries, base=_reduce(own, grad, scaled, base=base))
        return grad_x, grad_weight, grad_edge_x, _dots(len(grad), (grad, None), (x, own.group))
    to_own = grad if own.group is None else _reduce(own, grad, Entries(kernels.SUM, (grad, None)))
    dots = grad.new_empty(blocks(grad.shape[1], tile_columns(grad.shape[1])), rows)
    grad_x = _reduce(source, grad, entries, OwnTerm((to_own, None), scale, shift, dots, x), base)
    return grad_x, grad_weight, grad_edge_x, dots.sum_to_size(scale.shape)


def gather_max(x: Tensor, index: Index, rows: int) -> Tensor:
    target, source, _, _ = _unpacked(index)
    return _reduce(target, x, Entries(kernels.MAX, (x, source.group)))


def gather_max_gradient(grad: Tensor, x: Tensor, out: Tensor, index: Index) -> Tensor:
    target, source, _, _ = _unpacked(index)
    ties = Entries(kernels.WHERE_EQUAL, ABSENT, None, (x, source.group), (out, target.group))
    per_tie = ties._replace(a=(grad / _reduce(target, x, ties).clamp_(min=1), target.group))
    return _spread(len(x), x, per_tie) if source.group is None else _reduce(source, x, per_tie)


def _per_group(by: Segments, mode: Any, values: Tensor) -> Tensor:
    return _reduce(by, values[:, None], Entries(mode, (values, None)))[:, 0]


def softmax(
    score: Tensor, own_score: Tensor, weight: Tensor | None, index: Index
) -> tuple[Tensor, Tensor]:
    by = _unpacked(index)[0]
    ahead = score - own_score.index_select(0, by.group)
    lead = _per_group(by, kernels.MAX, ahead).clamp_(min=0)
    mass, own_mass = (ahead - lead.index_select(0, by.group)).exp_(), (-lead).exp_()
    if weight is not None:  # padding is in no group, so its exponential could overflow
        mass = mass.clamp_(max=1).mul_(weight)
    total = _per_group(by, kernels.SUM, mass) + own_mass
    return mass / total.index_select(0, by.group), own_mass / total


def softmax_gradients(
    grad: Tensor, own_grad: Tensor, attention: Tensor, own_attention: Tensor, index: Index
) -> tuple[Tensor, Tensor]:
    by = _unpacked(index)[0]
    mean = _per_group(by, kernels.SUM, attention * grad).addcmul_(own_attention, own_grad)
    return attention * (grad - mean.index_select(0, by.group)), own_attention * (own_grad - mean)
