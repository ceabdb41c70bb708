"""Indices that only some schemes read. Each is built if a module lists it in `Reads.views`."""

from dataclasses import dataclass
from math import comb

import numpy as np
from torch import Tensor

from ngnn import ragged
from ngnn.bags.distances import UNREACHABLE
from ngnn.bags.sets import node_sets
from ngnn.batch.builder import BagBuilder
from ngnn.batch.writer import Dim
from ngnn.ops import Block
from ngnn.ops.sparse import Grouping, Relation


@dataclass(frozen=True)
class Hops:
    """Builds the lookup from each row to the embedding of its distance from the root.

    The embedding's last row stands for unreachable copies.
    """

    vocabulary: int
    depth: int = 0
    level: int = 0
    forks: bool = False
    """Use Nested GNN's `spd` label, which has two codes. The first is hops + 1. The second repeats
    it if two neighbours are a hop closer to the root, and is 0 otherwise."""

    def __call__(self, bag: BagBuilder) -> Relation:
        hop, last = bag.label("hop", self.depth)[:, [self.level]], self.vocabulary - 1
        codes = np.where(hop == UNREACHABLE, last, np.minimum(hop + np.int64(self.forks), last - 1))
        if self.forks:
            codes = np.hstack([codes, codes * bag.label("forked", self.depth)[:, [self.level]]])
        return bag.writer.categories(repr(self), codes, bag.dim(self.depth), self.vocabulary)


def node_size(bag: BagBuilder) -> Tensor | None:
    """Return 1 for each original node and 0 for padding, or None if the batch is not padded."""
    return bag.writer.size(None, bag.nodes)


def transposed(bag: BagBuilder) -> Relation:
    """Build the map between each copy (s, v) and (v, s), in an aligned, node-based bag."""
    other, rows = _cell(bag, bag.copies.node, _root_of_copy(bag)), bag.copy_dim
    drawn = other >= 0
    return bag.writer.relation("transposed", ragged.pointers(drawn), other[drawn], rows, rows)


def vertical(bag: BagBuilder) -> Block:
    """Build the block that links the copy (s, v) to each (u, v) for which u is adjacent to s."""
    graphs, rows = bag.chosen.graphs, bag.copy_dim
    ptr, edge = ragged.gather(graphs.edge_ptr, _root_of_copy(bag))
    other = _cell(bag, graphs.neighbour[edge], np.repeat(bag.copies.node, np.diff(ptr)))
    drawn = other >= 0
    links = bag.writer.relation("vertical", ragged.pointers(drawn)[ptr], other[drawn], rows, rows)
    size = bag.writer.size(None, rows)
    return bag.block("vertical", links, edge[drawn], graph=bag.copies.node, size=size)


def _cell(bag: BagBuilder, root: np.ndarray, node: np.ndarray) -> np.ndarray:
    """Return the copy of `node` in the subgraph of `root`; negative if that was not sampled."""
    copies = bag.copies
    shift = np.full(bag.nodes, -len(copies) - bag.nodes)
    shift[bag.root_nodes] = copies.ptr[:-1] - copies.node[copies.ptr[:-1]]
    return shift[root] + node


def _root_of_copy(bag: BagBuilder) -> np.ndarray:
    return np.repeat(bag.root_nodes, bag.copies.sizes)


def summed_adjacency(bag: BagBuilder) -> Block:
    """Build the block on the original nodes that counts an edge once for each subgraph with it."""
    if bag.classes:
        _, ptr, source, edge, repeats = bag.classes.layers[0]
        weight = repeats * np.repeat(bag.classes.sizes()[1], np.diff(ptr))
    else:
        ptr, source, edge = bag.copies.edge_ptr, bag.copies.neighbour, bag.copies.edge
        weight = np.ones(len(source))
    target = np.repeat(bag.node(1), np.diff(ptr))
    order, nodes = np.argsort(target, kind="stable"), bag.nodes
    ptr = ragged.pointers(np.bincount(target, minlength=nodes))
    links = bag.writer.relation(
        "summed", ptr, bag.node(0)[source[order]], nodes, nodes, weight[order]
    )
    edge = edge[order] if bag.reads.edges else edge
    graph = ragged.owners(bag.chosen.graphs.node_ptr)
    return bag.block("summed", links, edge, graph=graph, size=bag.writer.size(None, nodes))


@dataclass(frozen=True, eq=False)
class SetGraph:
    """Holds the graph of a k-GNN, whose nodes are sets of copies."""

    members: Relation
    types: Tensor
    block: Block
    by_subgraph: Grouping


@dataclass(frozen=True)
class NodeSets:
    """Builds the graph on the pairs, or on the connected triples, of each subgraph."""

    order: int
    num_labels: int
    by_index: bool

    def __call__(self, bag: BagBuilder) -> SetGraph:
        copies, writer, name = bag.copies, bag.writer, f"sets of {self.order}"
        sets = node_sets(copies, self.order)
        rows = Dim(len(sets.members), name)
        # A set's type encodes whether it is a clique, and the multiset of its nodes' labels.
        index_rule = self.by_index and self.order == 3
        types = np.array(sets.linked[:, 1] if index_rule else sets.linked.all(axis=1), np.int64)
        if self.num_labels > 1:
            labels = np.sort(bag.arrays.nodes.codes[copies.node, 0][sets.members], axis=1)
            for i in range(self.order):
                ranks = np.array([comb(label + i, i + 1) for label in range(self.num_labels)])
                types += 2 * ranks[labels[:, i]]
        return SetGraph(
            writer.categories(f"{name} members", sets.members, rows, bag.copy_dim),
            writer.integers(types[:, None], rows),
            Block(writer.relation(f"{name} edges", sets.edge_ptr, sets.neighbour, rows, rows)),
            writer.grouping(ragged.owners(copies.ptr)[sets.members[:, 0]], rows, bag.innermost),
        )
