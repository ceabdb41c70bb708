"""The batch as a scheme sees it: a frozen tree of tensors with the parts that it declared."""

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
    """Describes the rows of a state matrix, and groups them by subgraph, node and graph.

    A row holds the state of one copy, or of a class of copies whose states are equal. Each layer
    can split classes, so each depth has its own rows: get them with `bag.rows(depth)`. For example,
    this subtracts from each copy the mean of its node's copies:

        nodes = bag.rows(depth).by_node
        x = x - nodes.spread(nodes.pool(x, "mean"))

    A property that the model has not declared in its `Reads` raises an error that names the
    declaration. With `policy.order` above 1, "subgraph" here means an innermost subgraph.
    """

    size: Tensor | None
    """The number of copies that each row stands for, `[rows]`, with 0 for padding. None means one
    each. Pass it to `BatchNorm` and `Steps`."""
    subgraphs: Relation | None
    """The value behind `members`, or None if the model never pools this depth."""
    roots: Grouping | None
    """The row of the root of each class of subgraphs, or None if there are no roots.
    `roots.spread(x)` selects those rows."""
    subgraph_class: Grouping | None
    """The class of each subgraph. Subgraphs of one class hold the same rows, and are pooled only
    once. None means that each subgraph is its own class."""
    root_mask: Tensor | None
    """The value behind `is_root`, or None if it was not declared."""
    nodes: Grouping | None
    """The value behind `by_node`, or None if it was not declared."""
    graphs: Grouping | None
    """The value behind `by_graph`, or None if it was not declared."""

    @property
    def members(self) -> Relation:
        """The relation from the rows (sources) to the classes of subgraphs that hold them."""
        assert self.subgraphs is not None, "the scheme declared that it never pools this depth"
        return self.subgraphs

    @property
    def is_root(self) -> Tensor:
        """A `[rows]` mask that is 1 for a root. It needs `Reads(labels=frozenset({"root"}))`."""
        return declared(self.root_mask, "labels=frozenset({'root'})")

    @property
    def by_subgraph(self) -> Grouping:
        """The rows, grouped by subgraph. It needs unshared rows: `Reads(tie=Tie.COPY)`."""
        return declared(None if self.subgraph_class else self.members.target, "tie=Tie.COPY")

    @property
    def by_node(self) -> Grouping:
        """The rows, grouped by original node. It needs `Tie.NODE` or `Tie.COPY` in `Reads`."""
        return declared(self.nodes, "tie=Tie.NODE")

    @property
    def by_graph(self) -> Grouping:
        """The rows, grouped by graph. It needs `Tie.GRAPH` or a stricter tie in `Reads`."""
        return declared(self.graphs, "tie=Tie.GRAPH")

    def to_subgraphs(self, x: Tensor, how: str) -> Tensor:
        """Pool the copies of each subgraph. Unlike `by_subgraph`, this works on shared rows too.

        Args:
            x: The states of these rows.
            how: `sum`, `mean` or `max`, or `centre` to take the state of the subgraph's root.

        Returns:
            One vector for each subgraph.

        Shapes:
            x: `[rows, width]`
            output: `[subgraphs, width]`
        """
        pooled = self.to_subgraph_classes(x, how)
        return self.subgraph_class.spread(pooled) if self.subgraph_class else pooled

    def to_subgraph_classes(self, x: Tensor, how: str) -> Tensor:
        """Pool as `to_subgraphs` does, but return `[classes of subgraphs, width]`."""
        if how != "centre":
            return self.members.reduce(x, how)
        assert self.roots is not None
        return self.roots.spread(x)


class State(NamedTuple):
    """A matrix of states together with the description of its rows.

    `Scheme.states` returns a list of these, usually `[State(x, bag.rows(self.depth))]`.
    """

    x: Tensor
    """The states, `[rows, width]`."""
    rows: Rows
    """The rows that `x` refers to: `bag.rows(depth)` if `x` is the output of `depth` layers."""


@dataclass(frozen=True, eq=False)
class NodeExamples:
    """The nodes of a batch that get a prediction in a node-level task."""

    node: Grouping
    """The node of each example. `node.spread(x)` selects the examples from all nodes."""
    size: Tensor | None
    """In a padded batch, an `[examples]` mask that is 0 for padding. Otherwise None."""
    by_graph: Grouping
    """All nodes of the batch, grouped by graph."""
    rooted: bool
    """True if every node is the root of its own subgraphs."""


@dataclass(frozen=True, eq=False)
class Batch:
    """The part of a `Bag` that describes graphs and their subgraphs, but not the copies.

    A scheme needs only this once each subgraph has been pooled to a vector. With `policy.order`
    above 1, "subgraph" here means an outermost subgraph.
    """

    by_graph: Grouping
    """The subgraphs, grouped by graph. `by_graph.pool(h, "mean")` gives `[graphs, width]`."""
    root_nodes: Grouping | None
    """The value behind `by_root`, or None if the policy has no roots."""
    originals: Bag | None
    """The value behind `plain`, or None if it was not declared."""
    graph_size: Tensor | None
    """In a padded batch, a `[graphs]` mask that is 0 for padding. Otherwise None."""
    examples: NodeExamples | None
    """The nodes to predict in a node-level task. None in a graph-level task."""
    descriptors: Tensor | None
    """The unscaled graph-level features, `[graphs, columns]`, or None if there are none."""

    @property
    def example_size(self) -> Tensor | None:
        """In a padded batch, a mask over the predictions that is 0 for padding. Otherwise None."""
        return self.examples.size if self.examples else self.graph_size

    @property
    def subgraph_size(self) -> Tensor | None:
        """In a padded batch, a `[subgraphs]` mask that is 0 for padding. Otherwise None."""
        return self.by_graph.weight

    @property
    def by_root(self) -> Grouping:
        """The subgraphs, grouped by the original node that is their root."""
        assert self.root_nodes is not None, "the policy has no roots"
        return self.root_nodes

    @property
    def plain(self) -> Bag:
        """The original graphs, as a bag with one row per node. It needs `Reads(plain=True)`."""
        return declared(self.originals, "plain=True")


@dataclass(frozen=True, eq=False)
class Bag(Batch):
    """A batch of graphs with all their subgraphs: the input of a `Scheme`.

    It takes the place of PyG's `Batch`. It holds the input features and the indices, while the
    model holds the states. Copies with equal states share a row, and each layer can split those
    classes, so the rows depend on the *depth*: the number of layers applied so far. Layer `d` maps
    the rows `bag.rows(d)` to the rows `bag.rows(d + 1)` along `bag.block(d)`:

        x = encoder(bag)
        for depth, conv in enumerate(convs):
            x = conv(x, bag.block(depth))
        subgraphs = bag.pool([State(x, bag.rows(len(convs)))], "mean")
        graphs = bag.by_graph.pool(subgraphs, "mean")

    Sharing can end early, for example at dropout. From that depth on, each copy has its own row. A
    bag also has the fields of `Batch`, and holds only the optional parts that the model declares in
    its `Reads`.
    """

    features: DistinctFeatures
    """The distinct feature vectors among the batch's nodes."""
    by_features: Grouping
    """The input rows, grouped by their node's row in `features`. `by_features.spread(h)` turns a
    vector for each distinct node into a vector for each input row."""
    labels: Mapping[str, Tensor]
    """The declared labels of the input rows by name, such as `root`, `hop` and `degree`. Each is
    `[rows, levels of nesting]`."""
    class_rows: tuple[Rows, ...]
    """The rows at each depth at which copies are shared. Read them through `rows`."""
    class_blocks: tuple[Block, ...]
    """The block of each layer that runs on shared rows. Read them through `block`."""
    copy_rows: Rows | None
    """The value behind `grid`, or None if copies are shared at every depth."""
    copy_block: Block | None
    """The block of every layer that runs on single copies, or None if there is no such layer."""
    nesting: tuple[Grouping, ...]
    """With `policy.order` above 1, each level's subgraphs grouped by the subgraph that they were
    taken from, innermost level first. Otherwise empty."""
    views: Mapping[Any, Any]
    """The result of each function in the model's `Reads.views`, keyed by that function."""

    def rows(self, depth: int) -> Rows:
        """Return the description of the rows at a depth.

        Args:
            depth: The number of layers applied so far. The encoder's output has depth 0.
        """
        return self.class_rows[depth] if depth < len(self.class_rows) else self.grid

    def block(self, depth: int) -> Block:
        """Return the block that leads from `rows(depth)` to `rows(depth + 1)`.

        Args:
            depth: The number of layers applied so far, so 0 for the first layer.
        """
        shared = depth < len(self.class_blocks)
        return self.class_blocks[depth] if shared else declared(self.copy_block, "tie=Tie.COPY")

    @property
    def grid(self) -> Rows:
        """The unshared rows, one for each copy. It needs `Reads(tie=Tie.COPY)`."""
        return declared(self.copy_rows, "tie=Tie.COPY")

    def pool(self, states: Sequence[State], how: str) -> Tensor:
        """Pool each state over each innermost subgraph, and concatenate the results.

        Args:
            states: One or more states, which may come from different depths.
            how: `sum`, `mean` or `max`, or `centre` to take the state of the subgraph's root.

        Returns:
            One vector for each subgraph, `[subgraphs, sum of the states' widths]`.
        """
        last = states[-1].rows
        if len(states) == 1:
            return last.to_subgraphs(states[0].x, how)
        if last.subgraph_class is None or last.members.target.totals is None:
            return torch.cat([rows.to_subgraphs(x, how) for x, rows in states], dim=1)
        each = "sum" if how == "mean" else how  # divide and spread once, after concatenating
        pooled = torch.cat([rows.to_subgraph_classes(x, each) for x, rows in states], dim=1)
        if how == "mean":
            pooled = pooled / last.members.target.totals.clamp(min=1)
        return last.subgraph_class.spread(pooled)
