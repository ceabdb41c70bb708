"""Sparse maps between sets of rows: the equivalents of PyG's `scatter` and `propagate`.

Weights count in sums, means and softmax, and never in a maximum or minimum.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor

from ngnn.ops import forms, operators, plain
from ngnn.ops.forms import full_precision
from ngnn.ops.plain import Index
from ngnn.ops.relay import GradientRelay

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Grouping:
    """An assignment of rows to groups, like PyG's `batch` vector, with a weight for each row.

    `pool` reduces the rows of each group to one vector, and `spread` copies each group's vector
    back to its rows. With `index = [0, 0, 1]` and `weight = [2, 1, 1]`:

        pool(x, "sum")  = [2 x[0] + x[1], x[2]]
        pool(x, "mean") = [(2 x[0] + x[1]) / 3, x[2]]
        spread(h)       = [h[0], h[0], h[1]]

    A model takes its groupings from the batch, as in `rows.by_node` and `bag.by_graph`.
    """

    index: Tensor
    """The group of each row, `[rows]`."""
    num_groups: int
    """The number of groups, including empty ones."""
    weight: Tensor | None = None
    """How many times each row counts, `[rows]`. None means that every row counts once."""
    totals: Tensor | None = None
    """The total weight of each group, `[groups, 1]`, or None if it was not precomputed."""
    ptr: Tensor | None = None
    """The CSR pointers of the groups, `[groups + 1]`: group `g` holds the rows
    `order[ptr[g]:ptr[g + 1]]`. The GPU kernels use them to avoid atomic additions."""
    order: Tensor | None = None
    """The row numbers sorted by group, `[rows]`. None if the rows are already sorted, or if the
    device's kernels do not need it."""

    @classmethod
    def lookup(cls, index: Tensor, num_groups: int) -> Grouping:
        """Build a grouping from an index that was computed on the device, for use with `spread`.

        Args:
            index: The group of each row, `[rows]`.
            num_groups: The number of groups.

        Returns:
            An unweighted grouping. It may lack the `ptr` and `order` that `pool` needs on a GPU.
        """
        index = index.int()
        if not (forms.needs_inverses(index.device) and torch.is_grad_enabled()):
            return cls(index, num_groups)  # only the backward pass reads `ptr` and `order`
        keys, order = index.sort(stable=True)
        every = torch.arange(num_groups + 1, dtype=torch.int32, device=index.device)
        ptr = torch.searchsorted(keys, every, out_int32=True)
        return cls(index, num_groups, ptr=ptr, order=order.int())

    def spread(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """Copy each group's vector to the rows of that group, as `x[index]` does.

        Args:
            x: One vector for each group.
            onto: An optional tensor to add to the result. It is not modified.

        Returns:
            One vector for each row.

        Shapes:
            x: `[groups, width]`
            onto, output: `[rows, width]`
        """
        _require_rows(x, self.num_groups)
        return _gather(x, None, None, None, _flat(None, self), len(self.index), onto)

    def relu_with(
        self, x: Tensor, y: Tensor, weight: Tensor | None = None, onto: Tensor | None = None
    ) -> Tensor:
        """Compute `onto + weight * ReLU(spread(x) + y)` in one pass over the rows.

        Args:
            x: One vector for each group.
            y: One vector for each row.
            weight: An optional factor for each row. The grouping's own `weight` is not used.
            onto: An optional tensor to add to the result.

        Returns:
            One vector for each row.

        Shapes:
            x: `[groups, width]`
            weight: `[rows]`
            y, onto, output: `[rows, width]`
        """
        _require_rows(x, self.num_groups)
        _require_rows(y, len(self.index))
        if weight is not None:
            _require_vector(weight, len(y))
        x = x if x.shape[1] == y.shape[1] else x.expand(-1, y.shape[1])
        return _gather(y, weight, x, None, _flat(None, None, self), len(y), onto)

    def pool(self, x: Tensor, how: str) -> Tensor:
        """Reduce the rows of each group to one vector.

        Args:
            x: One vector for each row.
            how: `sum`, `mean`, `max` or `min`. Sums and means are weighted by `weight`.

        Returns:
            One vector for each group, which is zero for an empty group.

        Shapes:
            x: `[rows, width]`
            output: `[groups, width]`
        """
        return Relation(self).reduce(x, how)

    def scaled(self, factor: Tensor) -> Grouping:
        """Return the same grouping with each row's weight multiplied by a factor.

        Args:
            factor: The factor for each row, `[rows]`.
        """
        _require_vector(factor, len(self.index))
        weight = factor if self.weight is None else self.weight * factor
        return replace(self, weight=weight, totals=None)

    def softmax(self, score: Tensor, own_score: Tensor) -> tuple[Tensor, Tensor]:
        """Compute a weighted softmax over each group's rows and one extra score for the group.

        In attention, the rows are a node's incoming edges and the extra score is its self-loop's:

            Z[g] = exp(own_score[g]) + Σ weight[r] exp(score[r]), over the rows r of group g

        Args:
            score: The score of each row, `[rows]`.
            own_score: The extra score of each group, `[groups]`.

        Returns:
            The pair `weight * exp(score) / Z[index]` and `exp(own_score) / Z`, shaped like the
                arguments.
        """
        _require_vector(score, len(self.index))
        _require_vector(own_score, self.num_groups)
        form = operators if forms.has_kernels(score) else plain
        score, own_score = full_precision(score), full_precision(own_score)
        return form.softmax(score, own_score, _like(self.weight, score), _flat(self))


@dataclass(frozen=True, eq=False)
class Relation:
    """A weighted list of entries from source rows to target rows, like PyG's `edge_index`.

    Entry `e` carries the row `source.index[e]` to the row `target.index[e]`, and counts
    `target.weight[e]` times. In `block.neighbours`, the entries are the edges.
    """

    target: Grouping
    """The entries, grouped by target row, with their weights. They are sorted by target row if
    there is a `source`."""
    source: Grouping | None = None
    """The entries, grouped by source row. None means that entry `e` reads source row `e`."""
    edge: Grouping | None = None
    """The entries, grouped by their edge's row in `block.edges`. None unless the model declares
    `Reads(edges=True)`."""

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
        """Sum the messages to each target row, and optionally add that row's own state.

            m[e]   = x[source[e]], or with edge_x, ReLU(x[source[e]] + edge_x[edge[e]])
            out[t] = onto[t] + (shift + scale[t]) x[own[t]] + Σ weight[e] m[e]

        The sum runs over the entries `e` whose target is `t`.

        Args:
            x: The states of the source rows.
            edge_x: An optional vector for each distinct edge in `block.edges`.
            own: The source row that holds each target row's own state, usually `block.previous`.
                None means that target row `t` is source row `t`.
            scale: The factor of the own state. Without it, the own state is not added.
            shift: A constant that is added to `scale`, like the 1 in GIN's 1 + ε.
            onto: An optional tensor to add to the result.

        Returns:
            One vector for each target row.

        Shapes:
            x: `[source rows, width]`
            edge_x: `[distinct edges, width]`
            scale: a scalar, or `[target rows]`
            onto, output: `[target rows, width]`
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
                raise ValueError(f"`own` must map {rows} target rows to {len(x)} source rows.")
        edge = None if edge_x is None else self.edge
        index = _flat(self.target, self.source, edge, own)
        return _gather(x, self.target.weight, edge_x, scale, index, rows, onto, shift=shift)

    def reduce(self, x: Tensor, how: str) -> Tensor:
        """Reduce the source rows of each target row to one vector.

        Args:
            x: The states of the source rows.
            how: `sum`, `mean`, `max` or `min`. Sums and means use the entries' weights.

        Returns:
            One vector for each target row, which is zero for a row without entries.

        Shapes:
            x: `[source rows, width]`
            output: `[target rows, width]`
        """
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
        form, index = operators if forms.has_kernels(x) else plain, _flat(self.target, self.source)
        return form.gather_max(full_precision(x), index, self.target.num_groups)

    def _require_sources(self, x: Tensor) -> None:
        _require_rows(x, self.source.num_groups if self.source else len(self.target.index))


def declared(part: T | None, reads: str) -> T:
    """Return an optional part of a batch. If it is missing, say which `Reads` would request it."""
    if part is None:
        raise RuntimeError(f"This part of the batch was not built. Declare `Reads({reads})`.")
    return part


def _require_rows(x: Tensor, rows: int) -> None:
    if x.dim() != 2 or len(x) != rows:  # the kernels check no bounds
        raise ValueError(f"Expected a matrix of {rows} rows, but got {list(x.shape)}.")


def _require_vector(values: Tensor, length: int) -> None:
    if values.shape != (length,):
        raise ValueError(f"Expected a vector of length {length}, but got {list(values.shape)}.")


def _flat(*groupings: Grouping | None) -> Index:
    """Flatten the target, source, edge and own groupings into an operator's `index` argument."""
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
        raise ValueError(f"`onto` must have shape {[rows, x.shape[1]]}, not {list(base.shape)}.")
    # These rare cases have no kernel: learned weights with `edge_x` or without a source grouping,
    # and an own term or a sum with `edge_x` without a source grouping.
    learns, pools = weight is not None and weight.requires_grad, index[3] is None
    extra_term = scale is not None or (edge_x is not None and index[0] is not None)
    rare = (learns and (edge_x is not None or pools)) or (pools and extra_term)
    terms = _like(weight, x), _like(edge_x, x), _like(scale, x), index, rows
    arguments = *terms, _like(base, x), _like(totals, x), shift
    if rare or not forms.has_kernels(x):
        return plain.gather(x, *arguments)
    if relay := GradientRelay.of(x):
        out, relay.latest = operators.GatherAndRelay.apply(relay.latest, *arguments)
        return out
    return operators.gather(x, *arguments)
