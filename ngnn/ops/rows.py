"""The rows of a bag at one depth, and the reductions from them to subgraphs, nodes and graphs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ngnn import ragged
from ngnn.bags.classes import Classes, Tie
from ngnn.bags.copies import Copies
from ngnn.bags.tables import Table
from ngnn.data.graphs import Features
from ngnn.ops.blocks import Kinds
from ngnn.ops.placement import Placement
from ngnn.ops.sparse import Grouping, Relation, lookup


class Context(NamedTuple):
    """What rows need of their bag. A reference to the bag would be a cycle that delays freeing."""

    place: Placement
    features: Features
    node_ptr: np.ndarray
    tie: Tie


class Rows(ABC):
    size: Tensor | None = None
    """The copies that each row stands for, if not one."""

    def __init__(self, context: Context) -> None:
        self._context, self._place = context, context.place

    def label(self, name: str) -> Tensor:
        """A label that the model declared, `[rows, levels of nesting]`."""
        return self._place.real(self.host_label(name))

    @cached_property
    def is_root(self) -> Tensor:
        """1 for a root of its innermost subgraph, else 0. The model must read `root`."""
        return self.label("root")[:, -1]

    @cached_property
    def features(self) -> tuple[Kinds, np.ndarray]:
        """The distinct node features, and which of them each row has."""
        return Kinds.among(self._context.features, self.node, self._place)

    @cached_property
    def by_node(self) -> Grouping:
        """Rows, grouped by original node."""
        self._require(Tie.NODE)
        return Grouping(self._place.index(self.node), int(self._context.node_ptr[-1]), self.size)

    @cached_property
    def by_graph(self) -> Grouping:
        """Rows, grouped by graph."""
        self._require(Tie.GRAPH)
        node_ptr = self._context.node_ptr
        graph = ragged.owners(node_ptr)[self.node]
        return Grouping(self._place.index(graph), len(node_ptr) - 1, self.size)

    def to_subgraphs(self, x: Tensor, how: str) -> Tensor:
        """`sum`, `mean` or `max` over each innermost subgraph, or its root: `centre`."""
        return self.reduce_members(x, how)

    def reduce_members(self, x: Tensor, how: str) -> Tensor:
        """The same, with one result for subgraphs that are known to be equal."""
        return lookup(x, self.roots) if how == "centre" else self.members.reduce(x, how)

    @property
    @abstractmethod
    def node(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def members(self) -> Relation: ...

    @property
    @abstractmethod
    def roots(self) -> Tensor: ...

    @abstractmethod
    def host_label(self, name: str) -> np.ndarray: ...

    def _require(self, tie: Tie) -> None:
        if self._context.tie < tie:
            raise RuntimeError(f"To group rows so, declare `Reads(tie=Tie.{tie.name})`.")


class CopyRows(Rows):
    def __init__(self, context: Context, copies: Copies) -> None:
        super().__init__(context._replace(tie=Tie.COPY))
        self._copies = copies

    @property
    def node(self) -> np.ndarray:
        return self._copies.node

    @cached_property
    def members(self) -> Relation:
        return self._place.relation(self._copies.ptr, np.arange(len(self._copies)))

    @cached_property
    def roots(self) -> Tensor:
        assert self._copies.root is not None
        return self._place.index(self._copies.root)

    @cached_property
    def by_subgraph(self) -> Grouping:
        """Copies, grouped by subgraph."""
        return self._place.grouping(ragged.owners(self._copies.ptr), len(self._copies.ptr) - 1)

    def host_label(self, name: str) -> np.ndarray:
        return self._copies.labels[name]


class ClassRows(Rows):
    def __init__(
        self,
        context: Context,
        classes: Classes,
        origin: np.ndarray,
        size: np.ndarray,
        subgraphs: Table,
    ) -> None:
        """`origin` is each row's input class, and `subgraphs` lists members at this depth."""
        super().__init__(context)
        self._classes, self._origin, self._subgraphs = classes, origin, subgraphs
        self.size = self._place.real(size)

    def to_subgraphs(self, x: Tensor, how: str) -> Tensor:
        return lookup(self.reduce_members(x, how), self._place.index(self._classes.subgraph_class))

    @cached_property
    def node(self) -> np.ndarray:
        return self._classes.node[self._origin]

    @cached_property
    def members(self) -> Relation:
        table = self._subgraphs
        return self._place.relation(table.ptr, table.source, table.repeats)

    @cached_property
    def roots(self) -> Tensor:
        return self._place.index(self._subgraphs.own)

    def host_label(self, name: str) -> np.ndarray:
        return self._classes.labels[name][self._origin]
