"""Builds a batch's tensors and indices from host arrays, as far as the model's `Reads` asks."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ngnn import ragged
from ngnn.bags import Reads, Tie, Whole, hashing
from ngnn.bags.class_tables import ClassTable
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Slots
from ngnn.bags.hashing import NO_INDEX
from ngnn.bags.store import BagArrays, ChosenSubgraphs
from ngnn.bags.subsets import looked_up
from ngnn.batch.writer import Dim, Writer
from ngnn.data.graphs import Features
from ngnn.ops.bag import Bag, NodeExamples, Rows
from ngnn.ops.blocks import Block, DistinctFeatures
from ngnn.ops.sparse import Grouping, Relation, declared


class BlockOnHost(NamedTuple):
    """Holds the arrays of a block, from which a block view is built."""

    name: str
    neighbours: Relation
    copies: Copies | None
    """The subgraphs, if the block's rows are their copies."""
    writer: Writer
    graph: np.ndarray | None = None
    """The graph of each row, if the rows form other graphs than the subgraphs."""


class Unread(NamedTuple):
    """Says which indices to skip, because the model never uses them though `reads` implies them."""

    early_members: int = 0
    """The first depth whose rows the model pools over subgraphs. Earlier rows need no `members`."""
    by_graph: bool = False
    """True if the model never uses `Rows.by_graph`."""


ALL_READ = Unread()


class BatchBuilder:
    """Builds the fields of a `Batch`, which describe graphs and their outermost subgraphs."""

    def __init__(self, chosen: ChosenSubgraphs, reads: Reads, writer: Writer) -> None:
        self.chosen, self.reads, self.writer, self.prefix = chosen, reads, writer, ""
        node_ptr = chosen.graphs.node_ptr
        self.graphs = Dim(len(chosen.graphs), "graphs", partial(np.arange, len(chosen.graphs)))
        self.nodes = Dim(node_ptr[-1], "nodes", partial(ragged.owners, node_ptr))
        self.subgraphs = Dim(len(chosen.slots), "subgraphs")
        self._kinds: dict[int, tuple[DistinctFeatures, np.ndarray]] = {}

    @property
    def root_nodes(self) -> np.ndarray:
        assert self.chosen.root_nodes is not None, "the policy has no roots"
        return self.chosen.root_nodes

    def outer_fields(
        self,
    ) -> tuple[
        Grouping, Grouping | None, Bag | None, Tensor | None, NodeExamples | None, Tensor | None
    ]:
        """Return the fields of a `Batch`, in order."""
        chosen, writer, by_root = self.chosen, self.writer, None
        ptr = ragged.pointers(np.bincount(chosen.slots.graph, minlength=self.graphs))
        by_graph = writer.segments(ptr, self.subgraphs, self.graphs)
        if chosen.policy.node_based or chosen.policy.keeps_root:
            by_root = writer.grouping(self.root_nodes, self.subgraphs, self.nodes, by_graph.weight)
        plain = self._plain_bag() if self.reads.plain else None
        size, given = writer.size(None, self.graphs), chosen.graphs.descriptors
        descriptors = None if given is None else writer.reals(given, self.graphs)
        return by_graph, by_root, plain, size, self._examples(), descriptors

    def _examples(self) -> NodeExamples | None:
        chosen, writer = self.chosen, self.writer
        if chosen.examples is None:
            return None
        examples = Dim(len(chosen.examples), "examples")
        return NodeExamples(
            writer.lookup(chosen.examples, examples, self.nodes),
            writer.size(None, examples),
            writer.segments(chosen.graphs.node_ptr, self.nodes, self.graphs),
            chosen.policy.roots_every_node,
        )

    def _plain_bag(self) -> Bag:
        """Build the bag in which each graph is its own only subgraph, as in a plain GNN."""
        graphs, reads = self.chosen.graphs, self.reads
        slots = Slots.of(np.ones(len(graphs), np.int64))
        once = replace(self.chosen, slots=slots, policy=Whole(), examples=None)
        degree = {"degree": graphs.degree[:, None]} if "degree" in reads.labels else {}
        arrays = BagArrays(
            graphs.nodes, graphs.edges, copies=replace(self.chosen.whole, labels=degree)
        )
        own = Reads(edges=reads.edges, tie=min(reads.tie, Tie.GRAPH), block_views=reads.block_views)
        builder = BagBuilder(once, own, self.writer, arrays)
        builder.prefix, builder.subgraphs, builder.copy_dim = "plain ", self.graphs, self.nodes
        builder._kinds = self._kinds
        return builder.bag()


class BagBuilder(BatchBuilder):
    """Builds a whole `Bag`. Each function in `Reads.views` is called with this object."""

    def __init__(
        self,
        chosen: ChosenSubgraphs,
        reads: Reads,
        writer: Writer,
        arrays: BagArrays,
        unread: Unread = ALL_READ,
    ) -> None:
        super().__init__(chosen, reads, writer)
        self.arrays, self.classes, self.unread = arrays, arrays.classes, unread
        self.copy_dim = Dim(len(arrays.copies or ()), "copies")
        self.layers = arrays.classes.layers if arrays.classes else ()
        counts = arrays.classes.num_rows if arrays.classes else []
        self.class_dims = [Dim(count, f"classes {depth}") for depth, count in enumerate(counts)]
        # If copies take over from classes, the rows at the last depth of classes are the copies.
        self.shared_depths = len(counts) - (arrays.copy_class is not None)
        """The number of depths whose rows are classes."""
        levels = (arrays.copies or arrays.classes).nesting  # type: ignore[union-attr]
        self._levels = [(ptr, Dim(ptr[-1], f"level {i}")) for i, ptr in enumerate(levels)]

    def bag(self) -> Bag:
        writer, inputs, copies = self.writer, self.dim(0), self.arrays.copies
        features, kind = self._distinct(self.arrays.nodes, "node")
        by_features = writer.lookup(
            looked_up(kind, self.node(0)), inputs, features.categories.target.num_groups
        )
        names = (self.classes or self.copies).labels
        class_rows = self._class_rows() if self.classes else []
        copy_rows = self._copy_rows(copies) if copies else None
        sizes = [self.subgraphs, *(dim for _, dim in self._levels)]
        nesting = [
            writer.segments(ptr, inner, outer)
            for (ptr, _), (outer, inner) in zip(self._levels, pairwise(sizes), strict=True)
        ]
        return Bag(
            *self.outer_fields(),
            features=features,
            by_features=by_features,
            labels={name: writer.reals(self.label(name, 0), inputs) for name in sorted(names)},
            class_rows=tuple(class_rows[: self.shared_depths]),
            class_blocks=tuple(self._class_block(d, rows) for d, rows in enumerate(class_rows[1:])),
            copy_rows=copy_rows,
            copy_block=self._copy_block(copy_rows) if copy_rows else None,
            nesting=tuple(nesting[::-1]),
            views={view: view(self) for view in self.reads.views},
        )

    @property
    def copies(self) -> Copies:
        return declared(self.arrays.copies, "tie=Tie.COPY")

    @property
    def innermost(self) -> Dim:
        """The number of subgraphs at the deepest level of nesting, which hold the copies."""
        return self._levels[-1][1] if self._levels else self.subgraphs

    def dim(self, depth: int) -> Dim:
        """Return the number of rows after `depth` layers."""
        return self.class_dims[depth] if depth < self.shared_depths else self.copy_dim

    def node(self, depth: int) -> np.ndarray:
        """Return an original node for each row after `depth` layers."""
        if self.classes and depth < self.shared_depths:
            return self._of_classes(self.classes.node, depth)
        return self.copies.node

    def graph(self, depth: int) -> np.ndarray:
        """Return the graph of each row after `depth` layers. Graphs must not share rows."""
        return looked_up(self._graph_of_node, self.node(depth))

    def label(self, name: str, depth: int) -> np.ndarray:
        """Return a declared label of each row after `depth` layers, `[rows, levels of nesting]`."""
        if self.classes and depth < self.shared_depths:
            return self._of_classes(self.classes.labels[name], depth)
        return self.copies.labels[name]

    def block(
        self,
        name: str,
        neighbours: Relation,
        edge: np.ndarray,
        copies: Copies | None = None,
        graph: np.ndarray | None = None,
        **fields: Any,
    ) -> Block:
        """Build a block whose entries have the features of the original edges `edge`."""
        edges = None
        if self.reads.edges:
            edges, kind = self._distinct(self.arrays.edges, "edge")
            kinds = edges.categories.target.num_groups
            by_kind = self.writer.lookup(looked_up(kind, edge), Dim(len(edge), name), kinds)
            neighbours = Relation(neighbours.target, neighbours.source, by_kind)
        on_host = BlockOnHost(name, neighbours, copies, self.writer, graph)
        views = {view: view(on_host) for view in self.reads.block_views}
        return Block(neighbours, edges, views=views, **fields)

    def _distinct(self, features: Features, of: str) -> tuple[DistinctFeatures, np.ndarray]:
        """Return the distinct feature rows, called kinds, and the kind of each node or edge."""
        if id(features) not in self._kinds:
            self._kinds[id(features)] = self._find_kinds(features, of)
        return self._kinds[id(features)]

    def _find_kinds(self, features: Features, of: str) -> tuple[DistinctFeatures, np.ndarray]:
        colours, owner = hashing.feature_colours(features), NO_INDEX
        if self.writer.apart:
            graphs = self.chosen.graphs
            ptr = graphs.node_ptr if of == "node" else graphs.edge_ptr[graphs.node_ptr]
            hashing.absorb(colours, (owner := ragged.owners(ptr))[:, None])
        kind, first = hashing.number(colours)
        name, writer, features = f"{self.prefix}{of} kinds", self.writer, features.take(first)
        kinds = Dim(len(first), name, lambda: owner[first])
        *offsets, total = accumulate(features.vocabulary, initial=0)
        categories = writer.categories(f"{name} codes", features.codes + offsets, kinds, total)
        tensors = writer.integers(features.codes, kinds), writer.reals(features.values, kinds)
        return DistinctFeatures(*tensors, categories), kind

    def _of_classes(self, values: np.ndarray, depth: int) -> np.ndarray:
        """Give each class at `depth` the value of the input class that it descends from."""
        if not depth:
            return values
        origin = self._origins[depth - 1]
        return looked_up(values, origin) if values.ndim == 1 else values.take(origin, axis=0)

    @cached_property
    def _origins(self) -> list[np.ndarray]:
        """Return each class's ancestor at depth 0, in one array for each depth from 1 on."""
        return list(accumulate((table.own for table in self.layers), looked_up))

    def _class_rows(self) -> list[Rows]:
        assert self.classes is not None
        classes, writer, table = self.classes, self.writer, self.classes.subgraphs
        kinds, entries = Dim(len(table.own), "subgraph classes"), Dim(len(table.source), "members")
        by_kind = writer.segments(table.ptr, entries, kinds, writer.size(table.repeats, entries))
        kind = writer.lookup(classes.subgraph_class, self.innermost, kinds)
        found, members, roots = [], table.source, table.own
        for depth, size in reversed(list(enumerate(classes.sizes()))):
            dim = self.class_dims[depth]
            pooled = depth >= self.unread.early_members
            found.append(
                self._rows(
                    dim,
                    writer.size(size, dim),
                    Relation(by_kind, writer.lookup(members, entries, dim)) if pooled else None,
                    writer.lookup(roots, kinds, dim) if pooled else None,
                    kind,
                    self._of_classes(classes.labels["root"], depth)
                    if "root" in classes.labels
                    else None,
                    self._of_classes(classes.node, depth) if self.reads.tie else NO_INDEX,
                )
            )
            if depth > self.unread.early_members:
                own = self.layers[depth - 1].own
                members, roots = looked_up(own, members), looked_up(own, roots)
        return found[::-1]

    def _copy_rows(self, copies: Copies) -> Rows:
        writer, dim = self.writer, self.copy_dim
        members = Relation(writer.segments(copies.ptr, dim, self.innermost))
        roots = None if copies.root is None else writer.lookup(copies.root, self.innermost, dim)
        root = copies.labels.get("root")
        return self._rows(dim, members.target.weight, members, roots, None, root, copies.node)

    def _rows(
        self,
        dim: Dim,
        size: Tensor | None,
        members: Relation | None,
        roots: Grouping | None,
        subgraph_class: Grouping | None,
        root: np.ndarray | None,
        node: np.ndarray,
    ) -> Rows:
        writer, tie, by_node, by_graph = self.writer, self.reads.tie, None, None
        if tie >= Tie.NODE:
            by_node = writer.grouping(node, dim, self.nodes, size)
        if tie >= Tie.GRAPH and not self.unread.by_graph:
            by_graph = writer.grouping(looked_up(self._graph_of_node, node), dim, self.graphs, size)
        is_root = None if root is None else writer.reals(root[:, -1], dim)
        return Rows(size, members, roots, subgraph_class, is_root, by_node, by_graph)

    @cached_property
    def _graph_of_node(self) -> np.ndarray:
        return ragged.owners(self.chosen.graphs.node_ptr).astype(np.int32)

    def _class_block(self, depth: int, after: Rows) -> Block:
        table: ClassTable = self.layers[depth]
        writer, name, degree, copy_class = self.writer, f"edges {depth}", None, None
        inputs, rows = self.class_dims[depth : depth + 2]
        if "degree" in self.reads.labels:
            degree = writer.reals(self.label("degree", depth)[:, 0], inputs)
        if self.arrays.copy_class is not None and depth + 1 == len(self.layers):
            copy_class = writer.lookup(self.arrays.copy_class, self.copy_dim, rows)
        return self.block(
            name,
            writer.relation(name, table.ptr, table.source, rows, inputs, table.repeats),
            table.edge,
            size=after.size,
            previous=writer.lookup(table.own, rows, inputs),
            previous_degree=degree,
            root_mask=after.root_mask,
            copy_class=copy_class,
        )

    def _copy_block(self, copy_rows: Rows) -> Block:
        copies, dim, name = self.copies, self.copy_dim, f"{self.prefix}edges"
        neighbours = self.writer.relation(name, copies.edge_ptr, copies.neighbour, dim, dim)
        return self.block(
            name,
            neighbours,
            copies.edge,
            copies,
            size=copy_rows.size,
            root_mask=copy_rows.root_mask,
        )
