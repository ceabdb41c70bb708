"""Indices that only some layers read. Each is built if one lists it in `Reads.block_views`."""

from dataclasses import dataclass

import numpy as np

from ngnn import ragged
from ngnn.batch.builder import BlockOnHost
from ngnn.batch.writer import Dim
from ngnn.ops.matrices import Matrices
from ngnn.ops.sparse import Grouping, Relation

TILE = 16
"""The number of positions in a tile of `EdgeTiles`. Each position holds at most one edge."""


@dataclass(frozen=True)
class Degrees:
    """Builds the lookup from each output row to the embedding of its degree."""

    vocabulary: int

    def __call__(self, block: BlockOnHost) -> Relation:
        rows = block.neighbours.target
        assert rows.totals is not None
        codes = np.minimum(rows.totals.numpy(), self.vocabulary - 1)
        return block.writer.categories(
            f"{block.name} degrees", codes, rows.num_groups, self.vocabulary
        )


@dataclass(frozen=True, eq=False)
class RowGraphs:
    """Holds PyG's `batch` vector for a block's rows. Its graphs are usually the subgraphs."""

    graph: Grouping
    is_sorted: bool
    """True if the rows of each graph are known to be consecutive."""


def row_graphs(block: BlockOnHost) -> RowGraphs | None:
    graph = block.graph if block.copies is None else ragged.owners(block.copies.ptr)
    if graph is None:
        return None
    present, graph = np.unique(graph, return_inverse=True)  # an empty subgraph gets no number
    rows, graphs = block.neighbours.target.num_groups, Dim(len(present), f"{block.name} graphs")
    return RowGraphs(block.writer.lookup(graph, rows, graphs), block.copies is not None)


@dataclass(frozen=True, eq=False)
class EdgeTiles:
    """Holds a block's edges in tiles, so that one weight matrix serves all edges of a tile.

    Edges with equal features are of one kind, and each tile holds edges of a single kind.
    """

    source: Grouping
    """The input row of each position in the tiles."""
    kind: Grouping
    """The kind of edge of each tile."""
    neighbours: Relation
    """Leads from each output row to the positions of its edges."""


def edge_tiles(block: BlockOnHost) -> EdgeTiles:
    target, source, edge = vars(block.neighbours).values()
    kind, writer = edge.index.numpy(), block.writer
    counts = np.bincount(kind, minlength=edge.num_groups)
    tile_ptr, order = ragged.pointers(-(-counts // TILE)), np.argsort(kind, kind="stable")
    place = np.empty(len(kind), np.int64)
    place[order] = np.arange(len(kind)) + (TILE * tile_ptr - ragged.pointers(counts))[kind[order]]
    tiles = Dim(tile_ptr[-1], f"{block.name} tiles")
    places = Dim(
        TILE * tiles,
        f"{block.name} places",
        lambda: edge.num_groups.graph().repeat(TILE * np.diff(tile_ptr)),
        multiple_of=(tiles.name, TILE),
    )
    sources = np.empty(places, np.int32)
    sources[place] = source.index.numpy()
    # A tile's unused positions read its first source, which lies in the same graph.
    sources = sources[::TILE].repeat(TILE)
    sources[place] = source.index.numpy()
    return EdgeTiles(
        writer.lookup(sources, places, source.num_groups),
        writer.segments(tile_ptr, tiles, edge.num_groups),
        Relation(target, writer.lookup(place, Dim(len(place), block.name), places)),
    )


@dataclass(frozen=True, eq=False)
class Pairs:
    """Holds one row for each ordered pair of copies within a subgraph, as PPGN needs."""

    matrices: Matrices
    diagonal: Grouping
    """Assigns each copy v to the pair (v, v)."""
    edges: Grouping
    """Assigns each edge to the pair of its ends."""
    by_column: Grouping
    """Assigns each pair (u, v) to the copy v."""


def pairs(block: BlockOnHost) -> Pairs:
    copies, writer, rows = block.copies, block.writer, block.neighbours.target.num_groups
    assert copies is not None
    subgraph = ragged.owners(copies.ptr)
    local, size = np.arange(len(copies)) - copies.ptr[subgraph], copies.sizes[subgraph]
    row_ptr, columns = ragged.gather(copies.ptr, subgraph)
    total, places = Dim(len(columns), f"{block.name} pairs"), np.empty((len(columns), 3), np.int32)
    places[:, 0], places[:, 1], places[:, 2] = local.repeat(size), local[columns], size.repeat(size)
    edge_pairs = row_ptr[ragged.owners(copies.edge_ptr)] + local[copies.neighbour]
    # Collation sums the graphs' lengths and cannot take a maximum, so packs use the row count.
    largest = rows if writer.apart else Dim(size.max(initial=0), f"{block.name} largest subgraph")
    writer.size(None, largest)  # only a dimension that has a field is padded
    return Pairs(
        Matrices(writer.integers(places, total), largest),
        writer.grouping(row_ptr[:-1] + local, rows, total),
        writer.grouping(edge_pairs, Dim(len(edge_pairs), block.name), total),
        writer.grouping(columns, total, rows),
    )
