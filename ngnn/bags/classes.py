"""Copy classes: the copies that hold equal states after each layer, whatever the weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

from ngnn import ragged
from ngnn.bags import hashing
from ngnn.bags.class_tables import ClassTable
from ngnn.bags.copies import Copies, CopyLabels
from ngnn.bags.hashing import NO_COLOURS, NO_INDEX
from ngnn.bags.reads import Reads, Tie
from ngnn.bags.subsets import ranks_in, subset_of
from ngnn.data.graphs import Graphs
from ngnn.jit import jit


@dataclass(frozen=True, eq=False)
class Classes:
    """Holds a bag with one row for each class. Depth 0 is the input, and depth d follows d
    layers."""

    node: np.ndarray
    """The original node that supplies each input class's features."""
    labels: CopyLabels
    layers: tuple[ClassTable, ...]
    subgraphs: ClassTable
    """A row for each class of subgraphs: `own` is its root, and the entries are its members. Both
    are classes of the last depth."""
    subgraph_class: np.ndarray
    nesting: tuple[np.ndarray, ...]

    @property
    def num_rows(self) -> list[int]:
        return [len(self.node), *(len(table.own) for table in self.layers)]

    def sizes(self) -> list[np.ndarray]:
        """Return, for each depth, the number of copies in each class."""
        _, ptr, source, _, repeats = self.subgraphs
        *rows, last = self.num_rows
        sizes = [_member_sizes(self.subgraph_class, ptr, source, repeats, last)]
        for table in reversed(self.layers):
            sizes.append(_totals(table.own, sizes[-1], rows.pop()))
        return sizes[::-1]

    def take(self, subgraphs: np.ndarray) -> Classes:
        """Return the classes that occur in the given outermost subgraphs."""
        nesting = []
        for ptr in self.nesting:
            new_ptr, subgraphs = ragged.gather(ptr, subgraphs)
            nesting.append(new_ptr)
        kinds, subgraph_class = subset_of(self.subgraph_class[subgraphs], len(self.subgraphs.own))
        members, *bounds = self.subgraphs.take(kinds.members), *self.num_rows
        rows, source = subset_of(members.source, bounds.pop())
        members = members._replace(own=ranks_in(rows, members.own), source=source)
        # Every neighbour is a copy too, so following `own` alone reaches all the rows.
        layers = []
        for whole in reversed(self.layers):
            table = whole.take(rows.members)
            rows, own = subset_of(table.own, bounds.pop())
            layers.append(table._replace(own=own, source=ranks_in(rows, table.source)))
        return Classes(
            self.node[rows.members],
            {name: columns[rows.members] for name, columns in self.labels.items()},
            tuple(layers[::-1]),
            members,
            subgraph_class,
            tuple(nesting),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        tables = enumerate((*self.layers, self.subgraphs))
        return {
            "node": self.node,
            "subgraph_class": self.subgraph_class,
            **{f"label.{name}": columns for name, columns in self.labels.items()},
            **{f"nesting.{level}": ptr for level, ptr in enumerate(self.nesting)},
            **{
                f"{key}.{t}": array for t, table in tables for key, array in table._asdict().items()
            },
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Classes:
        def series(name: str) -> list[np.ndarray]:
            keys = takewhile(arrays.__contains__, (f"{name}.{i}" for i in count()))
            return [arrays[key] for key in keys]

        *layers, subgraphs = map(ClassTable, *map(series, ClassTable._fields))
        names = [key.removeprefix("label.") for key in sorted(arrays) if key.startswith("label.")]
        return cls(
            arrays["node"],
            {name: arrays[f"label.{name}"] for name in names},
            tuple(layers),
            subgraphs,
            arrays["subgraph_class"],
            tuple(series("nesting")),
        )


@jit
def _totals(index: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    totals = np.zeros(count)
    for row, group in enumerate(index):
        totals[np.uint32(group)] += weight[row]
    return totals


@jit
def _member_sizes(
    subgraph_class: np.ndarray, ptr: np.ndarray, source: np.ndarray, repeats: np.ndarray, count: int
) -> np.ndarray:
    sizes = np.zeros(count)
    for kind, uses in enumerate(
        _totals(subgraph_class, np.ones(len(subgraph_class)), len(ptr) - 1)
    ):
        for entry in range(ptr[kind], ptr[kind + 1]):
            sizes[np.uint32(source[entry])] += uses * repeats[entry]
    return sizes


@dataclass(eq=False)
class ColouredChunk:
    """Holds the classes of one chunk of subgraphs, with the colours that `merge` matches."""

    node: np.ndarray
    labels: CopyLabels
    tables: list[ClassTable]
    colours: list[np.ndarray]
    subgraph_class: np.ndarray
    nesting: tuple[np.ndarray, ...]

    def classes(self) -> Classes:
        *layers, members = self.tables
        return Classes(
            self.node, self.labels, tuple(layers), members, self.subgraph_class, self.nesting
        )


class Classifier:
    """Finds the classes among copies of `graphs`, for a model of `depth` layers.

    With `apart`, no class spans two graphs or refers to another graph's edge.
    """

    def __init__(self, graphs: Graphs, reads: Reads, depth: int, apart: bool = False) -> None:
        self.depth = depth
        self.node_colours = hashing.feature_colours(graphs.nodes)
        if reads.tie or apart:
            graph = ragged.owners(graphs.node_ptr)
            tied_to = graph if reads.tie <= Tie.GRAPH else np.arange(len(graph))
            hashing.absorb(self.node_colours, tied_to[:, None])
        self.edge_colours, self.like_edge = NO_COLOURS, NO_INDEX
        if reads.edges:
            self.edge_colours = hashing.feature_colours(graphs.edges)
            if apart:
                owner = ragged.owners(graphs.edge_ptr[graphs.node_ptr])
                hashing.absorb(self.edge_colours, owner[:, None])
            kind, first = hashing.number(self.edge_colours)
            self.like_edge = first[kind]

    def classify(self, copies: Copies) -> tuple[ColouredChunk, np.ndarray]:
        """Return the classes of a chunk, and each copy's class at the last depth."""
        colours = self.node_colours.take(copies.node, axis=0)
        for name in sorted(copies.labels):
            hashing.absorb(colours, copies.labels[name])
        numbers, first = hashing.number(colours)
        labels = {name: columns[first] for name, columns in copies.labels.items()}
        node, tables, class_colours = copies.node[first], [], [colours.take(first, axis=0)]

        def add_table(table: ClassTable, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            refined = hashing.refine(
                own, colours, table.ptr, table.source, table.edge, self.edge_colours
            )
            new_numbers, first = hashing.number(refined)
            tables.append(table.select(first, numbers, merge=True))
            class_colours.append(refined.take(first, axis=0))
            return refined, new_numbers

        every = np.arange(len(copies), dtype=np.int32)
        edge = self.like_edge[copies.edge] if len(self.like_edge) else NO_INDEX
        for _ in range(self.depth):
            layer = ClassTable(every, copies.edge_ptr, copies.neighbour, edge)
            colours, numbers = add_table(layer, colours)
        if copies.root is None:
            roots, root_colours = every[copies.ptr[:-1]], hashing.blank(len(copies.sizes))
        else:
            roots, root_colours = copies.root, colours.take(copies.root, axis=0)
        _, subgraph_class = add_table(ClassTable(roots, copies.ptr, every), root_colours)
        chunk = ColouredChunk(node, labels, tables, class_colours, subgraph_class, copies.nesting)
        return chunk, numbers


def merge(chunks: list[ColouredChunk]) -> ColouredChunk:
    """Join the chunks' classes of equal colour. This empties the chunks, to save memory."""
    if len(chunks) == 1:
        return chunks[0]
    colours = []

    def next_depth() -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return, for each chunk, its classes' merged numbers and those that are new."""
        starts = ragged.pointers(np.array([len(chunk.colours[0]) for chunk in chunks]))
        every = np.concatenate([chunk.colours.pop(0) for chunk in chunks])
        numbers, first = hashing.number(every)
        colours.append(every.take(first, axis=0))
        added = np.split(first, np.searchsorted(first, starts[1:-1]))
        return np.split(numbers, starts[1:-1]), [
            rows - np.int32(start) for rows, start in zip(added, starts, strict=False)
        ]

    numbers, added = next_depth()
    inputs = list(zip(chunks, added, strict=True))
    node = np.concatenate([chunk.node[rows] for chunk, rows in inputs])
    labels = {
        name: np.concatenate([chunk.labels[name][rows] for chunk, rows in inputs])
        for name in chunks[0].labels
    }
    tables = []
    while chunks[0].tables:
        earlier, (numbers, added) = numbers, next_depth()
        parts = zip(chunks, added, earlier, strict=True)
        tables.append(
            ClassTable.concatenate(
                [chunk.tables.pop(0).select(rows, to) for chunk, rows, to in parts]
            )
        )
    subgraph_class = [to[chunk.subgraph_class] for chunk, to in zip(chunks, numbers, strict=True)]
    nesting = tuple(
        ragged.pointers(np.concatenate([np.diff(ptr) for ptr in level]))
        for level in zip(*(chunk.nesting for chunk in chunks), strict=True)
    )
    return ColouredChunk(node, labels, tables, colours, np.concatenate(subgraph_class), nesting)
