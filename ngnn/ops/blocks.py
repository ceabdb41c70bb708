"""What one layer sees of a bag. A row may be a copy or a class of copies; a layer need not know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ngnn.ops.sparse import Grouping, Relation, declared


@dataclass(frozen=True, eq=False)
class DistinctFeatures:
    """The kinds of node, or of edge, in a batch. What depends on a kind alone is computed once."""

    codes: Tensor
    values: Tensor
    categories: Relation
    """From each kind to its categories, which are numbered through all columns."""


@dataclass(frozen=True, eq=False)
class Block:
    """The way from a layer's input rows to its output rows."""

    neighbours: Relation
    """From each output row to the input rows of its neighbours."""
    edges: DistinctFeatures | None = None
    """What `neighbours.edge` refers to; only there for a model that reads edges."""
    size: Tensor | None = None
    """The copies that each output row stands for, if not one."""
    previous: Grouping | None = None
    """The input row of each output row, if not the same."""
    previous_degree: Tensor | None = None
    root_mask: Tensor | None = None
    copy_class: Grouping | None = None
    """If sharing ends with this layer, the output row of each copy."""
    views: Mapping[Any, Any] = field(default_factory=dict)
    """What each of the model's `Reads.block_views` made of this block."""

    @property
    def is_root(self) -> Tensor:
        """1 for an output row that is a root, else 0."""
        return declared(self.root_mask, "labels=frozenset({'root'})")

    def own(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """Each output row's own input state, plus its row of `onto`."""
        if self.previous is not None:
            return self.previous.spread(x, onto)
        return x if onto is None else onto + x

    def combine(
        self, x: Tensor, scale: Tensor, edge_x: Tensor | None = None, shift: float = 0.0
    ) -> Tensor:
        """`(shift + scale) * own(x) + neighbours.sum(x, edge_x)`, with one scale or one a row."""
        return self.neighbours.sum(x, edge_x, self.previous, scale, shift=shift)

    def unshared(self, y: Tensor) -> Tensor:
        """The output, with a row for each copy if sharing ends with this layer."""
        return y if self.copy_class is None else self.copy_class.spread(y)

    def degrees(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The degrees of the output rows and of the input rows. The model must read `degree`."""
        assert self.neighbours.target.totals is not None
        degree = self.neighbours.target.totals[:, 0].to(dtype)
        if self.previous is None:
            return degree, degree
        return degree, declared(self.previous_degree, "labels=frozenset({'degree'})").to(dtype)

    def entry_size(self) -> Tensor | None:
        """The edges between copies that each entry of `neighbours` stands for."""
        entries = self.neighbours.target
        if self.size is None:
            return entries.weight
        return entries.scaled(self.size.index_select(0, entries.index)).weight
