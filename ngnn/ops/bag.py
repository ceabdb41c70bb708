"""What a scheme sees of a batch: one frozen tree of tensors, with the parts that it declared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ngnn.ops.blocks import Block, DistinctFeatures
from ngnn.ops.sparse import Grouping, Relation, declared


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a bag at one depth, and the ways from them to subgraphs, nodes and graphs."""

    size: Tensor | None
    """The copies that each row stands for, if not one."""
    subgraphs: Relation | None
    """From each class of innermost subgraphs to its rows."""
    roots: Grouping | None
    """The row of each such class's root."""
    subgraph_class: Grouping | None
    """The class of each innermost subgraph, unless each is its own."""
    root_mask: Tensor | None
    nodes: Grouping | None
    graphs: Grouping | None

    @property
    def members(self) -> Relation:
        assert self.subgraphs is not None, "the scheme said that it pools only later rows"
        return self.subgraphs

    @property
    def is_root(self) -> Tensor:
        """1 for a root of its innermost subgraph, else 0."""
        return declared(self.root_mask, "labels=frozenset({'root'})")

    @property
    def by_subgraph(self) -> Grouping:
        """Copies, grouped by subgraph."""
        return declared(None if self.subgraph_class else self.members.target, "tie=Tie.COPY")

    @property
    def by_node(self) -> Grouping:
        """Rows, grouped by original node."""
        return declared(self.nodes, "tie=Tie.NODE")

    @property
    def by_graph(self) -> Grouping:
        """Rows, grouped by graph."""
        return declared(self.graphs, "tie=Tie.GRAPH")

    def to_subgraphs(self, x: Tensor, how: str) -> Tensor:
        """`sum`, `mean` or `max` over each innermost subgraph, or its root: `centre`."""
        pooled = self.to_subgraph_classes(x, how)
        return self.subgraph_class.spread(pooled) if self.subgraph_class else pooled

    def to_subgraph_classes(self, x: Tensor, how: str) -> Tensor:
        if how != "centre":
            return self.members.reduce(x, how)
        assert self.roots is not None
        return self.roots.spread(x)


class State(NamedTuple):
    x: Tensor
    rows: Rows


@dataclass(frozen=True, eq=False)
class NodeExamples:
    """The nodes of a batch that get a prediction."""

    node: Grouping
    """The node of each example."""
    size: Tensor | None
    """In a padded batch, 1 for an example and 0 for padding."""
    by_graph: Grouping
    """All the nodes, grouped by graph."""
    rooted: bool
    """Whether a node has subgraphs of its own."""


@dataclass(frozen=True, eq=False)
class Batch:
    """A batch down to its outermost subgraphs."""

    by_graph: Grouping
    """Subgraphs, grouped by graph."""
    root_nodes: Grouping | None
    originals: Bag | None
    graph_size: Tensor | None
    """In a padded batch, 1 for a graph and 0 for padding."""
    examples: NodeExamples | None
    """Unless the examples are the graphs."""
    descriptors: Tensor | None
    """`[graphs, columns]`, as the data set has them."""

    @property
    def example_size(self) -> Tensor | None:
        """In a padded batch, 1 for a row of the prediction and 0 for padding."""
        return self.examples.size if self.examples else self.graph_size

    @property
    def subgraph_size(self) -> Tensor | None:
        """In a padded batch, 1 for a subgraph and 0 for padding."""
        return self.by_graph.weight

    @property
    def by_root(self) -> Grouping:
        """The subgraphs, grouped by the node that they belong to."""
        assert self.root_nodes is not None, "the policy has no roots"
        return self.root_nodes

    @property
    def plain(self) -> Bag:
        """The original graphs, as the bag that holds each of them once."""
        return declared(self.originals, "plain=True")


@dataclass(frozen=True, eq=False)
class Bag(Batch):
    """A batch down to its copies. The first depths hold classes, and any others single copies."""

    features: DistinctFeatures
    by_features: Grouping
    """The input rows, grouped by their node's kind among `features`."""
    labels: Mapping[str, Tensor]
    """The declared labels of the input rows, each `[rows, levels of nesting]`."""
    class_rows: tuple[Rows, ...]
    class_blocks: tuple[Block, ...]
    copy_rows: Rows | None
    copy_block: Block | None
    nesting: tuple[Grouping, ...]
    """From the inside out, subgraphs grouped by the subgraph that they were taken from."""
    views: Mapping[Any, Any]
    """What each of the model's `Reads.views` made of this bag."""

    def rows(self, depth: int) -> Rows:
        """The rows after `depth` layers."""
        return self.class_rows[depth] if depth < len(self.class_rows) else self.grid

    def block(self, depth: int) -> Block:
        """The block of the layer that follows `depth` others."""
        shared = depth < len(self.class_blocks)
        return self.class_blocks[depth] if shared else declared(self.copy_block, "tie=Tie.COPY")

    @property
    def grid(self) -> Rows:
        """One row for each copy."""
        return declared(self.copy_rows, "tie=Tie.COPY")

    def pool(self, states: Sequence[State], how: str) -> Tensor:
        """The states side by side, pooled over each innermost subgraph."""
        last = states[-1].rows
        if len(states) == 1:
            return last.to_subgraphs(states[0].x, how)
        if last.subgraph_class is None or last.members.target.totals is None:
            return torch.cat([rows.to_subgraphs(x, how) for x, rows in states], dim=1)
        each = "sum" if how == "mean" else how  # one division and one lookup serve all the states
        pooled = torch.cat([rows.to_subgraph_classes(x, each) for x, rows in states], dim=1)
        if how == "mean":
            pooled = pooled / last.members.target.totals.clamp(min=1)
        return last.subgraph_class.spread(pooled)
