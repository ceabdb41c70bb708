"""A batch of bags on the device. Each part is built when a model first asks for it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ngnn import ragged
from ngnn.bags.classes import Classes, Reads
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Slots
from ngnn.bags.store import Draw, Packed
from ngnn.ops.blocks import Block, Kinds
from ngnn.ops.placement import Placement
from ngnn.ops.rows import ClassRows, Context, CopyRows, Rows
from ngnn.ops.sparse import Grouping, lookup


@dataclass(frozen=True, eq=False)
class Outline:
    """Which outermost subgraphs a batch holds."""

    draw: Draw
    reads: Reads
    place: Placement

    @property
    def num_graphs(self) -> int:
        return len(self.draw.graphs)

    @property
    def num_nodes(self) -> int:
        return int(self.draw.graphs.node_ptr[-1])

    @cached_property
    def by_graph(self) -> Grouping:
        """Subgraphs, grouped by graph."""
        return self.place.grouping(self.draw.slots.graph, self.num_graphs)

    @cached_property
    def by_root(self) -> Grouping:
        """The subgraphs of a node-based policy, grouped by the node that they belong to."""
        return self.place.grouping(self.root_nodes, self.num_nodes)

    @cached_property
    def root_nodes(self) -> np.ndarray:
        return self.draw.graphs.node_ptr[self.draw.slots.graph] + self.draw.slots.number

    @cached_property
    def plain(self) -> Bag:
        """The original graphs, as the bag that holds each of them once."""
        graphs = self.draw.graphs
        draw = replace(self.draw, slots=Slots.of(np.ones(len(graphs), np.int64)), node_based=False)
        degree = {"degree": graphs.degree[:, None]}
        packed = Packed(graphs.nodes, graphs.edges, copies=replace(self.draw.whole, labels=degree))
        return Bag(draw, self.reads, self.place, packed)


@dataclass(frozen=True, eq=False)
class Pieces(Outline):
    """A batch too large for one pass. Each piece is built when its turn comes, and then let go."""

    pieces: Sequence[Callable[[], Bag]]
    shares: Sequence[float]
    """Each piece's part of the copies."""


class State(NamedTuple):
    x: Tensor
    rows: Rows


@dataclass(frozen=True, eq=False)
class Bag(Outline):
    packed: Packed

    def rows(self, depth: int) -> Rows:
        """The rows after `depth` layers."""
        return self._class_rows[depth] if depth < len(self._class_rows) else self.grid

    def block(self, depth: int) -> Block:
        """The block of the layer that follows `depth` others."""
        return self._class_blocks[depth] if depth < len(self._class_blocks) else self._copy_block

    def settle(self, x: Tensor, depth: int) -> State:
        """The output of the `depth`-th layer, expanded to copies if sharing ends there."""
        if self.packed.copy_class is not None and depth == len(self._class_blocks):
            return State(lookup(x, self.place.index(self.packed.copy_class)), self.grid)
        return State(x, self.rows(depth))

    def pool(self, states: Sequence[State], how: str) -> Tensor:
        """The states side by side, pooled over each innermost subgraph."""
        if self.packed.copies is not None:
            return _side_by_side([rows.to_subgraphs(x, how) for x, rows in states])
        each = "sum" if how == "mean" else how  # one division serves all the states
        pooled = _side_by_side([rows.reduce_members(x, each) for x, rows in states])
        if how == "mean":
            pooled = pooled / states[-1].rows.members.totals.clamp(min=1)[:, None]
        return lookup(pooled, self.place.index(self.classes.subgraph_class))

    @cached_property
    def nesting(self) -> list[Grouping]:
        """From the inside out, subgraphs grouped by the subgraph that they were taken from."""
        levels = (self.packed.copies or self.classes).nesting
        return [self.place.grouping(ragged.owners(ptr), len(ptr) - 1) for ptr in levels[::-1]]

    @property
    def labels(self) -> Collection[str]:
        """The names of the labels that its rows have."""
        return (self.packed.copies or self.classes).labels.keys()

    @property
    def classes(self) -> Classes:
        assert self.packed.classes is not None
        return self.packed.classes

    @property
    def copies(self) -> Copies:
        if self.packed.copies is None:
            raise RuntimeError("To read single copies, declare `Reads(tie=Tie.COPY)`.")
        return self.packed.copies

    @cached_property
    def grid(self) -> CopyRows:
        """One row for each copy."""
        return CopyRows(self._context, self.copies)

    @property
    def _context(self) -> Context:
        return Context(self.place, self.packed.nodes, self.draw.graphs.node_ptr, self.reads.tie)

    @cached_property
    def _class_rows(self) -> list[Rows]:
        if self.packed.classes is None:
            return []
        classes = self.classes
        origins, descents = [np.arange(len(classes.node))], [classes.subgraphs]
        for table in classes.layers:
            origins.append(origins[-1][table.own])
        for table in reversed(classes.layers):
            members = descents[-1]
            descents.append(
                members._replace(own=table.own[members.own], source=table.own[members.source])
            )
        depths = zip(origins, classes.sizes(), descents[::-1], strict=True)
        return [ClassRows(self._context, classes, *depth) for depth in depths]

    @cached_property
    def _class_blocks(self) -> list[Block]:
        if self.packed.classes is None:
            return []
        return [
            self.block_of(
                table.ptr,
                table.source,
                table.edge,
                table.repeats,
                size=after.size,
                previous=self.place.index(table.own),
                previous_degree=before.label("degree")[:, 0] if "degree" in self.labels else None,
                is_root=after.is_root if "root" in self.labels else None,
            )
            for table, before, after in zip(
                self.classes.layers, self._class_rows, self._class_rows[1:], strict=False
            )
        ]

    @cached_property
    def _copy_block(self) -> Block:
        copies = self.copies
        is_root = self.grid.is_root if "root" in self.labels else None
        structure = copies.edge_ptr, copies.neighbour, copies.edge
        return self.block_of(*structure, is_root=is_root, copies=copies)

    def block_of(
        self,
        ptr: np.ndarray,
        source: np.ndarray,
        edge: np.ndarray,
        repeats: np.ndarray | None = None,
        **more: Any,
    ) -> Block:
        """A block from sparse rows whose entries stand for the original edges `edge`."""
        edges, kind = None, None
        if self.reads.edges:
            edges, kind = Kinds.among(self.packed.edges, edge, self.place)
        neighbours = self.place.relation(ptr, source, repeats, kind)
        return Block(neighbours, edges, place=self.place, **more)


def _side_by_side(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
