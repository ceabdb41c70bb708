"""Sparse reductions between sets of rows. Weights count in sums and means, never in extremes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ngnn.ops import runtime, sparse_kernels
from ngnn.ops.runtime import array, full_precision


@dataclass(frozen=True, eq=False)
class Relation:
    """Target row `t` reads the rows `source[ptr[t]:ptr[t + 1]]`; without `ptr`, `source[t]`."""

    ptr: Tensor | None
    source: Tensor
    weight: Tensor | None = None
    edge: Tensor | None = None
    """The kind of edge of each entry."""

    def __len__(self) -> int:
        return len(self.source) if self.ptr is None else len(self.ptr) - 1

    def sum(
        self,
        x: Tensor,
        edge_x: Tensor | None = None,
        own: Tensor | None = None,
        scale: Tensor | None = None,
    ) -> Tensor:
        """Σ x[source], or Σ ReLU(x[source] + edge_x[edge]).

        With `scale`, which is one number or one for each row, plus `scale * x[own]`. Without
        `own`, each target row is its own input row.
        """
        if scale is not None and scale.shape not in ((), (1,), (len(self),)):
            raise ValueError(  # the kernels check no bounds
                f"scale must be one number or a vector of {len(self)}, not {list(scale.shape)}."
            )
        x = full_precision(x)
        weight = None if self.weight is None else self.weight.to(x.dtype)
        edge_x = None if edge_x is None else edge_x.to(x.dtype)
        learns_weight = weight is not None and weight.requires_grad
        if runtime.tuned(x) and not (learns_weight and edge_x is not None):
            own = self._rows if own is None and scale is not None else own
            return _Gather.apply(x, weight, scale, edge_x, self, own)
        messages = x.index_select(0, self.source)
        if edge_x is not None and self.edge is not None:
            # On a GPU the gradient of `edge_x[edge]` would add up each kind's entries one by one.
            messages = messages.add_(edge_x.index_select(0, self.edge)).relu_()
        if weight is not None:
            messages = messages * weight[:, None]
        if scale is not None:
            total = scale.reshape(-1, 1) * (x if own is None else x.index_select(0, own))
        elif self.ptr is None:
            return messages
        else:
            total = x.new_zeros(len(self), x.shape[1])
        return total.index_add_(0, self.target, messages)

    def reduce(self, x: Tensor, how: str) -> Tensor:
        """`sum`, `mean`, `max` or `min` over each row's sources; 0 where there are none."""
        if how in ("max", "min"):
            return self.entries.pool(lookup(x, self.source), how)
        total = self.sum(x)
        return total / self.totals.clamp(min=1).to(total.dtype)[:, None] if how == "mean" else total

    def scaled(self, factor: Tensor) -> Relation:
        """The same entries, with their weights multiplied."""
        return replace(self, weight=factor if self.weight is None else self.weight * factor)

    @cached_property
    def target(self) -> Tensor:
        """The target row of each entry."""
        if self.ptr is None:
            return self._rows
        return self._rows.repeat_interleave(self.ptr.diff(), output_size=len(self.source))

    @cached_property
    def entries(self) -> Grouping:
        """The entries grouped by target, for messages that are computed one by one."""
        return Grouping(self.target, len(self), self.weight)

    @cached_property
    def totals(self) -> Tensor:
        """The weight of each row's entries."""
        if self.weight is None and self.ptr is not None:
            return self.ptr.diff()
        return self.entries.totals

    @cached_property
    def _rows(self) -> Tensor:
        return torch.arange(len(self), dtype=torch.int32, device=self.source.device)


@dataclass(frozen=True, eq=False)
class Grouping:
    """Row `r` belongs to the group `index[r]`, where it counts `weight[r]` times."""

    index: Tensor
    num_groups: int
    weight: Tensor | None = None

    def spread(self, x: Tensor) -> Tensor:
        """Give each row its group's vector."""
        return lookup(x, self.index)

    def pool(self, x: Tensor, how: str) -> Tensor:
        """`sum`, `mean`, `max` or `min` over each group's rows; 0 where there are none."""
        x = full_precision(x)
        if how in ("max", "min"):
            # Starting from infinity keeps the start out of the ties that share a gradient.
            start = -torch.inf if how == "max" else torch.inf
            extreme = x.new_full((self.num_groups, x.shape[1]), start).scatter_reduce(
                0, self.index.long()[:, None].expand_as(x), x, f"a{how}"
            )
            return extreme.masked_fill(extreme == start, 0)
        weight = None if self.weight is None else self.weight.to(x.dtype)
        if _is_column(x):
            values = x.squeeze(1) if weight is None else x.squeeze(1) * weight
            total = x.new_zeros(self.num_groups).index_add(0, self.index, values)[:, None]
        elif runtime.tuned(x) and not (weight is not None and weight.requires_grad):
            total = _Scatter.apply(x, Relation(None, self.index, weight), self.num_groups)
        else:
            weighted = x if weight is None else x * weight[:, None]
            total = x.new_zeros(self.num_groups, x.shape[1]).index_add_(0, self.index, weighted)
        return total / self.totals.clamp(min=1).to(x.dtype)[:, None] if how == "mean" else total

    @cached_property
    def totals(self) -> Tensor:
        """The weight of each group."""
        weight = torch.ones_like(self.index) if self.weight is None else self.weight
        return weight.new_zeros(self.num_groups).index_add(0, self.index, weight)


def lookup(x: Tensor, index: Tensor) -> Tensor:
    """`x[index]` for a matrix, with a faster gradient."""
    if _is_column(x):
        return full_precision(x).squeeze(1).index_select(0, index)[:, None]
    return Relation(None, index).sum(x)


def _is_column(x: Tensor) -> bool:
    """One number a row, such as a score: torch indexes a vector several times as fast as we do."""
    return runtime.tuned(x) and x.shape[1] == 1


_NO_PTR, _NO_INDEX = np.empty(0, np.int64), np.empty(0, np.int32)


def _arguments(
    dtype: np.dtype,
    relation: Relation,
    weight: Tensor | None,
    own: Tensor | None = None,
    scale: Tensor | None = None,
    edge_x: Tensor | None = None,
) -> tuple[np.ndarray, ...]:
    """What both kernels take after `x`."""
    absent = np.empty(0, dtype)
    return (
        _NO_PTR if relation.ptr is None else relation.ptr.numpy(),
        array(relation.source.int()),
        absent if weight is None else array(weight),
        _NO_INDEX if own is None else own.numpy(),
        absent if scale is None else array(scale).astype(dtype, copy=False).reshape(-1),
        _NO_INDEX if edge_x is None or relation.edge is None else relation.edge.numpy(),
        absent.reshape(0, 0) if edge_x is None else array(edge_x),
    )


def _gather(x: Tensor, rows: int, arguments: tuple[np.ndarray, ...]) -> Tensor:
    runtime.threads()
    out = x.new_empty(rows, x.shape[1])
    sparse_kernels.gather(out.numpy(), array(x), *arguments)
    return out


def _scatter(
    grad: Tensor,
    rows: int,
    arguments: tuple[np.ndarray, ...],
    x: Tensor | None = None,
    num_weights: int = 0,
) -> list[Tensor]:
    """The gradients of x, the weights and each row's scale, and each thread's of edge_x."""
    *_, own, _, _, edge_x = arguments
    grads = [
        grad.new_empty(rows, grad.shape[1]),
        grad.new_empty(num_weights),
        grad.new_empty(len(own)),
        grad.new_zeros(runtime.threads(), *edge_x.shape),
    ]
    values = array(grad)
    inputs = (values, values if x is None else array(x), *arguments)
    sparse_kernels.scatter(*[tensor.numpy() for tensor in grads], *inputs)
    return grads


def _dtype(x: Tensor) -> np.dtype:
    return np.dtype(f"f{x.element_size()}")


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        scale: Tensor | None,
        edge_x: Tensor | None,
        relation: Relation,
        own: Tensor | None,
    ) -> Tensor:
        ctx.arguments = _arguments(_dtype(x), relation, weight, own, scale, edge_x)
        ctx.rows, ctx.scale_shape = len(x), None if scale is None else scale.shape
        ctx.num_weights = len(relation.source) if ctx.needs_input_grad[1] else 0
        linear_in_x = own is None and edge_x is None and not ctx.num_weights
        ctx.save_for_backward(None if linear_in_x else x)
        return _gather(x, len(relation), ctx.arguments)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x,) = ctx.saved_tensors
        grad_x, grad_weight, grad_scale, edge_parts = _scatter(
            grad, ctx.rows, ctx.arguments, x, ctx.num_weights
        )
        _, learns_weight, learns_scale, learns_edges, _, _ = ctx.needs_input_grad
        return (
            grad_x,
            grad_weight if learns_weight else None,
            grad_scale.sum_to_size(ctx.scale_shape) if learns_scale else None,
            edge_parts.sum(0) if learns_edges else None,
            None,
            None,
        )


class _Scatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, relation: Relation, num_groups: int) -> Tensor:
        ctx.arguments, ctx.rows = _arguments(_dtype(x), relation, relation.weight), len(x)
        return _scatter(x, num_groups, ctx.arguments)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _gather(grad, ctx.rows, ctx.arguments), None, None
