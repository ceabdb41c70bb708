"""The indices that I²-GNN needs, whose subgraphs have a root and a partner.

A copy's *place* is its label in its subgraph: its distances from the root and from the partner. A
batch has few distinct places, so whatever depends only on the place is computed once for each.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ngnn.bags import hashing
from ngnn.bags.class_tables import ClassTable
from ngnn.bags.distances import RESISTANCE_GRID
from ngnn.batch.builder import BagBuilder
from ngnn.batch.writer import Dim
from ngnn.ops import Block
from ngnn.ops.sparse import Grouping, Relation


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Holds the distinct combinations of a copy's place with its neighbours' places and edges."""

    block: Block
    """Has the places as its input rows, and the surroundings as its output rows."""
    of_outputs: tuple[Grouping, ...]
    """For each layer's block, the surroundings of each output row."""


@dataclass(frozen=True, eq=False)
class Places:
    """Holds the distinct places in a batch, and the place of each row."""

    codes: Relation
    """Leads from each place to its rows of an embedding."""
    resistances: Tensor | None
    """`[places, 2]`: the resistance to the root and to the partner."""
    of_rows: tuple[Grouping, ...]
    """At each depth, the place of each row."""
    partners: tuple[Grouping, ...]
    """At each depth, the row of each subgraph's partner."""
    surroundings: Surroundings | None


@dataclass(frozen=True)
class PairPlaces:
    """Builds the `Places` of a bag.

    Distances from the root use the even rows of an embedding, and those from the partner use the
    odd rows. Without `hop` or `spd`, the root uses row 1, the partner row 2, and other copies row
    0.
    """

    distances: tuple[str, ...]
    vocabulary: int
    depth: int
    surroundings: bool = False

    def __call__(self, bag: BagBuilder) -> Places:
        writer, codes, resistances = bag.writer, self._codes(bag), None
        colours = hashing.absorb(hashing.blank(len(codes)), codes)
        if "resistance" in self.distances:
            hashing.absorb(colours, bag.label("resistance", 0))
        if writer.apart:
            hashing.absorb(colours, bag.graph(0)[:, None])
        place, first = hashing.number(colours)
        places = Dim(len(first), "places")
        if "resistance" in self.distances:
            root_first = bag.label("resistance", 0)[first, ::-1]
            resistances = writer.reals(root_first / RESISTANCE_GRID, places)
        of_rows = [
            writer.lookup(values, dim, places) for values, dim in _inherited(bag, place, depth=0)
        ]
        if bag.arrays.copy_class is not None:  # the last classes are only a block's output
            del of_rows[-2]
        partners = [
            writer.lookup(rows, bag.subgraphs, bag.dim(depth))
            for depth, rows in enumerate(_partners(bag))
        ]
        return Places(
            writer.categories("place codes", codes[first], places, self.vocabulary),
            resistances,
            self._at_every_depth(of_rows),
            self._at_every_depth(partners),
            self._surroundings(bag, colours, place, places) if self.surroundings else None,
        )

    def _at_every_depth(self, groupings: list[Grouping]) -> tuple[Grouping, ...]:
        """Repeat the last grouping for the remaining depths, whose rows are all single copies."""
        return *groupings, *groupings[-1:] * (self.depth + 1 - len(groupings))

    def _codes(self, bag: BagBuilder) -> np.ndarray:
        if not {"hop", "spd"} & set(self.distances):
            is_partner, is_root = bag.label("root", 0).T
            return np.where(is_root, 1, 2 * is_partner)[:, None]
        hop = bag.label("hop", 0)
        side = np.zeros_like(hop)
        side[:, 0] = hop.any(axis=1)  # an isolated root is its own partner, on the root's side
        codes = np.minimum(hop + 1, self.vocabulary // 2 - 1)
        if "spd" not in self.distances:
            return 2 * codes + side
        return np.hstack([2 * codes + side, 2 * codes * bag.label("forked", 0) + side])

    def _surroundings(
        self, bag: BagBuilder, colours: np.ndarray, place: np.ndarray, places: Dim
    ) -> Surroundings:
        writer, table = bag.writer, _first_layer(bag)
        entries = hashing.absorb(colours[table.source], table.repeats.astype(np.int64)[:, None])
        edges = hashing.feature_colours(bag.arrays.edges)
        every = np.arange(len(entries), dtype=np.int32)
        refined = hashing.refine(colours[table.own], entries, table.ptr, every, table.edge, edges)
        kind, first = hashing.number(refined)
        table, kinds, name = table.select(first, place), Dim(len(first), "surroundings"), "links"
        links = writer.relation(name, table.ptr, table.source, kinds, places, table.repeats)
        block = bag.block(name, links, table.edge, previous=writer.lookup(table.own, kinds, places))
        of_outputs = [writer.lookup(values, dim, kinds) for values, dim in _inherited(bag, kind, 1)]
        return Surroundings(block, self._at_every_depth(of_outputs))


def _first_layer(bag: BagBuilder) -> ClassTable:
    if bag.layers:
        return bag.layers[0]
    copies = bag.copies
    edge = copies.edge if bag.reads.edges else hashing.NO_INDEX
    every = np.arange(len(copies), dtype=np.int32)
    return ClassTable(every, copies.edge_ptr, copies.neighbour, edge)


def _inherited(bag: BagBuilder, values: np.ndarray, depth: int) -> list[tuple[np.ndarray, Dim]]:
    """Pass values of the classes at `depth` on to the classes of later depths and to the copies."""
    if not bag.classes:
        return [(values, bag.copy_dim)]
    found = [(values, bag.class_dims[depth])]
    for table, dim in zip(bag.layers[depth:], bag.class_dims[depth + 1 :], strict=True):
        found.append((found[-1][0][table.own], dim))
    if bag.arrays.copy_class is not None:
        found.append((found[-1][0][bag.arrays.copy_class], bag.copy_dim))
    return found


def _partners(bag: BagBuilder) -> list[np.ndarray]:
    """Return the row of each subgraph's partner, at each depth up to the first unshared one."""
    found = []
    if bag.classes:
        is_partner, members = bag.classes.labels["root"][:, 0] > 0, bag.classes.subgraphs.source
        for table in bag.layers:
            is_partner = is_partner[table.own]
        found = [members[is_partner[members]][bag.classes.subgraph_class]]
        for table in reversed(bag.layers):
            found.insert(0, table.own[found[0]])
    if bag.arrays.copies is None:
        return found
    return [*found[: bag.shared_depths], np.flatnonzero(bag.copies.labels["root"][:, 0])]
