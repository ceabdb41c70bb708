"""Sparse maps between sets of rows. Weights count in sums and means, never in extremes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor

from ngnn.ops import forms, operators, plain
from ngnn.ops.forms import full_precision
from ngnn.ops.plain import Index
from ngnn.ops.readers import Readers

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Grouping:
    """Row `r` belongs to the group `index[r]`, where it counts `weight[r]` times."""

    index: Tensor
    num_groups: int
    weight: Tensor | None = None
    totals: Tensor | None = None
    """`[groups, 1]`, the weight of each group, if that is known beforehand."""
    ptr: Tensor | None = None
    order: Tensor | None = None
    """Group `g` holds the rows `order[ptr[g]:ptr[g + 1]]`; without `order`, they are sorted. With
    this inverse a GPU needs no atomics. A CPU does without it."""

    @classmethod
    def lookup(cls, index: Tensor, num_groups: int) -> Grouping:
        """Return a grouping that only spreads, by an index that the device has computed."""
        index = index.int()
        if not (forms.needs_inverses(index.device) and torch.is_grad_enabled()):
            return cls(index, num_groups)  # only the gradient of `spread` reads the inverse
        keys, order = index.sort(stable=True)
        every = torch.arange(num_groups + 1, dtype=torch.int32, device=index.device)
        ptr = torch.searchsorted(keys, every, out_int32=True)
        return cls(index, num_groups, ptr=ptr, order=order.int())

    def spread(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """Give each row its group's vector, plus its row of `onto`."""
        _require_rows(x, self.num_groups)
        return _gather(x, None, None, None, _flat(None, self), len(self.index), onto)

    def relu_with(
        self, x: Tensor, y: Tensor, weight: Tensor | None = None, onto: Tensor | None = None
    ) -> Tensor:
        """`onto + weight * ReLU(spread(x) + y)`, with a weight for each row."""
        _require_rows(x, self.num_groups)
        _require_rows(y, len(self.index))
        if weight is not None:
            _require_vector(weight, len(y))
        x = x if x.shape[1] == y.shape[1] else x.expand(-1, y.shape[1])
        return _gather(y, weight, x, None, _flat(None, None, self), len(y), onto)

    def pool(self, x: Tensor, how: str) -> Tensor:
        """`sum`, `mean`, `max` or `min` over each group's rows; 0 where there are none."""
        return Relation(self).reduce(x, how)

    def scaled(self, factor: Tensor) -> Grouping:
        """The same groups, with each row's weight multiplied."""
        _require_vector(factor, len(self.index))
        weight = factor if self.weight is None else self.weight * factor
        return replace(self, weight=weight, totals=None)

    def softmax(self, score: Tensor, own_score: Tensor) -> tuple[Tensor, Tensor]:
        """The shares of each group's weighted rows, and of one more score for the group."""
        _require_vector(score, len(self.index))
        _require_vector(own_score, self.num_groups)
        form = operators if forms.tuned(score) else plain
        score, own_score = full_precision(score), full_precision(own_score)
        return form.softmax(score, own_score, _like(self.weight, score), _flat(self))


@dataclass(frozen=True, eq=False)
class Relation:
    """Entries that each lead from a source row to a target row, such as the edges of a graph."""

    target: Grouping
    """The entries by target row, with their weights. They are sorted if there is a `source`."""
    source: Grouping | None = None
    """The entries by source row. Without it, each source row is one entry."""
    edge: Grouping | None = None
    """The entries by kind of edge."""

    def sum(
        self,
        x: Tensor,
        edge_x: Tensor | None = None,
        own: Grouping | None = None,
        scale: Tensor | None = None,
        *,
        shift: float = 0.0,
        onto: Tensor | None = None,
    ) -> Tensor:
        """Σ x[source], or Σ ReLU(x[source] + edge_x[edge]).

        With `scale`, which is one number or one for each row, plus `(shift + scale) * x[own]`.
        Without `own`, each target row is its own input row. The same pass adds `onto`.
        """
        rows = self.target.num_groups
        self._require_sources(x)
        if edge_x is not None:
            _require_rows(edge_x, declared(self.edge, "edges=True").num_groups)
            if edge_x.shape[1] != x.shape[1]:
                raise ValueError(
                    f"The edges' width is {edge_x.shape[1]}, but the states' is {x.shape[1]}."
                )
        if scale is not None:
            if scale.shape not in ((), (1,), (rows,)):
                raise ValueError(
                    f"scale must be one number or a vector of {rows}, not {list(scale.shape)}."
                )
            if (len(x), rows) != ((own.num_groups, len(own.index)) if own else (rows, rows)):
                raise ValueError(f"`own` must say which of {len(x)} rows each of {rows} adds.")
        edge = None if edge_x is None else self.edge
        index = _flat(self.target, self.source, edge, own)
        return _gather(x, self.target.weight, edge_x, scale, index, rows, onto, shift=shift)

    def reduce(self, x: Tensor, how: str) -> Tensor:
        """`sum`, `mean`, `max` or `min` over each row's sources; 0 where there are none."""
        if how == "sum":
            return self.sum(x)
        if how == "mean":
            weight, totals, rows = self.target.weight, self.target.totals, self.target.num_groups
            totals = self.sum(x.new_ones(len(x), 1)) if totals is None else totals
            if weight is not None and weight.requires_grad:
                return self.sum(x) / totals.clamp(min=1)
            self._require_sources(x)
            index = _flat(self.target, self.source)
            return _gather(x, weight, None, None, index, rows, totals=totals)
        if how == "min":
            return -self.reduce(-x, "max")
        if how != "max":
            raise ValueError(f"A reduction is sum, mean, max or min, not {how!r}.")
        self._require_sources(x)
        form, index = operators if forms.tuned(x) else plain, _flat(self.target, self.source)
        return form.gather_max(full_precision(x), index, self.target.num_groups)

    def _require_sources(self, x: Tensor) -> None:
        _require_rows(x, self.source.num_groups if self.source else len(self.target.index))


def declared(part: T | None, reads: str) -> T:
    """A part of a batch, which is only there if the model said that it reads it."""
    if part is None:
        raise RuntimeError(f"To read this, declare `Reads({reads})`.")
    return part


def _require_rows(x: Tensor, rows: int) -> None:
    if x.dim() != 2 or len(x) != rows:  # the kernels check no bounds
        raise ValueError(f"Expected a matrix of {rows} rows, but got {list(x.shape)}.")


def _require_vector(values: Tensor, length: int) -> None:
    if values.shape != (length,):
        raise ValueError(f"Expected a vector of {length}, but got {list(values.shape)}.")


def _flat(*groupings: Grouping | None) -> Index:
    index: Index = []
    for each in groupings:
        index += (None, None, None) if each is None else (each.index, each.ptr, each.order)
    return index + [None] * (12 - len(index))


def _like(values: Tensor | None, x: Tensor) -> Tensor | None:
    return values if values is None or values.dtype == x.dtype else values.to(x.dtype)


def _gather(
    x: Tensor,
    weight: Tensor | None,
    edge_x: Tensor | None,
    scale: Tensor | None,
    index: Index,
    rows: int,
    base: Tensor | None = None,
    totals: Tensor | None = None,
    shift: float = 0.0,
) -> Tensor:
    x = full_precision(x)
    if base is not None and base.shape != (rows, x.shape[1]):
        raise ValueError(f"Expected to add onto {[rows, x.shape[1]]}, but got {list(base.shape)}.")
    # The kernels learn weights only for plain messages from a source, and pool with no own term.
    learns, pools = weight is not None and weight.requires_grad, index[3] is None
    rare = (learns and (edge_x is not None or pools)) or (pools and scale is not None)
    terms = _like(weight, x), _like(edge_x, x), _like(scale, x), index, rows
    arguments = *terms, _like(base, x), _like(totals, x), shift
    if rare or not forms.tuned(x):
        return plain.gather(x, *arguments)
    if readers := Readers.of(x):
        out, readers.latest = operators.GatherAndHandOn.apply(readers.latest, *arguments)
        return out
    return operators.gather(x, *arguments)
