"""What one layer sees of a bag. A row may be a copy or a class of copies; a layer need not know."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ngnn.bags import hashing
from ngnn.bags.copies import Copies
from ngnn.bags.tables import distinct
from ngnn.data.graphs import Features
from ngnn.ops.placement import Placement
from ngnn.ops.sparse import Relation, lookup


class Kinds(NamedTuple):
    """Distinct rows of node or edge features. What depends on them alone is computed once each."""

    codes: Tensor
    values: Tensor

    @classmethod
    def among(
        cls, features: Features, rows: np.ndarray, place: Placement
    ) -> tuple[Kinds, np.ndarray]:
        """The kinds among the given rows, and the kind of each."""
        numbers = np.zeros(rows.max(initial=0) + 1, np.int32)
        features = features.take(distinct(rows.astype(np.int32, copy=False), numbers))
        kind, first = hashing.number(hashing.feature_colours(features))
        kinds = features.take(first)
        return cls(place.index(kinds.codes), place.real(kinds.values)), kind[numbers[rows]]


@dataclass(frozen=True, eq=False)
class Block:
    """The way from a layer's input rows to its output rows."""

    neighbours: Relation
    """From each output row to the input rows of its neighbours."""
    edges: Kinds | None
    """What `neighbours.edge` refers to; only there for a model that reads edges."""
    size: Tensor | None = None
    """The copies that each output row stands for, if not one."""
    previous: Tensor | None = None
    """The input row of each output row, if not the same."""
    previous_degree: Tensor | None = None
    is_root: Tensor | None = None
    """1 for an output row that is a root, else 0; only there for a model that reads `root`."""
    copies: Copies | None = None
    """The bag on the host, for a layer that is never shared."""
    place: Placement | None = None

    def own(self, x: Tensor) -> Tensor:
        """Each output row's own input state."""
        return x if self.previous is None else lookup(x, self.previous)

    def combine(self, x: Tensor, scale: Tensor, edge_x: Tensor | None = None) -> Tensor:
        """`scale * own(x) + neighbours.sum(x, edge_x)`, with one scale or one for each row."""
        return self.neighbours.sum(x, edge_x, self.previous, scale)

    def degrees(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The degrees of the output rows and of the input rows. The model must read `degree`."""
        degree = self.neighbours.totals.to(dtype)
        return degree, degree if self.previous is None else self._shared_degree.to(dtype)

    @cached_property
    def entry_size(self) -> Tensor | None:
        """The edges between copies that each entry of `neighbours` stands for."""
        if self.size is None:
            return self.neighbours.weight
        return self.neighbours.scaled(self.size[self.neighbours.target]).weight

    @property
    def _shared_degree(self) -> Tensor:
        if self.previous_degree is None:
            raise RuntimeError("To read degrees, declare `Reads(labels=frozenset({'degree'}))`.")
        return self.previous_degree
