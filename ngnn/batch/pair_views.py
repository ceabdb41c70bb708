"""The pairs of nodes and the messages of N²-GNN."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ngnn.bags.near_pairs import near_pairs
from ngnn.batch.builder import BagBuilder
from ngnn.batch.writer import Dim
from ngnn.ops.sparse import Grouping, Relation


@dataclass(frozen=True, eq=False)
class PairGraph:
    """Holds N²-GNN's rows: the near pairs (u, v), and optionally one for each v's far pairs."""

    size: Tensor | None
    by_node: Grouping
    """Rows, grouped by v."""
    diagonal: Grouping
    """The row (v, v) of each row."""
    distances: Relation
    by_target: Grouping
    """Messages, grouped by the row that they go to."""
    sources: tuple[Grouping, ...]
    """Five groupings, which give the rows of the five pairs that each message reads."""
    edges: tuple[Grouping | None, ...]
    """For each of a message's two edges, its kind among `bag.block(0).edges`."""


@dataclass(frozen=True)
class PairsWithin:
    """Builds the `PairGraph` of the pairs of nodes that are at most `hops` apart."""

    hops: int
    dense: bool
    """If true, far pairs get rows too. They exchange no messages, so those of one v share a row."""

    def __call__(self, bag: BagBuilder) -> PairGraph:
        copies, writer = bag.copies, bag.writer
        near = near_pairs(copies, self.hops)
        far = np.repeat(copies.sizes, copies.sizes) - np.bincount(near.node)
        with_far = np.flatnonzero(far * self.dense)
        node = np.concatenate([near.node, with_far])
        hop = np.concatenate([near.hop, np.full(len(with_far), self.hops + 1)])
        rows, messages = Dim(len(node), "node pairs"), Dim(len(near.target), "pair messages")
        counts = np.concatenate([np.ones(len(near.node)), far[with_far]])
        size = writer.size(counts if self.dense else None, rows)
        by_target = writer.grouping(near.target, messages, rows)
        links = Relation(by_target)
        return PairGraph(
            size,
            writer.grouping(node, rows, bag.copy_dim, size),
            writer.lookup(near.diagonal[node], rows, rows),
            writer.categories("pair distances", hop[:, None], rows, self.hops + 2),
            by_target,
            tuple(writer.lookup(source, messages, rows) for source in near.sources),
            tuple(bag.block(messages.name, links, edge).neighbours.edge for edge in near.edges),
        )
