"""The three forms of colour refinement on a bag. Each gives a colour to every subgraph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies
from ngnn.bags.distances import UNREACHABLE, distances
from ngnn.bags.extraction import Extraction, chunks
from ngnn.bags.hashing import NO_COLOURS, absorb, feature_colours, number
from ngnn.data.graphs import Graphs
from ngnn.expressivity.colours import joined, passed, pooled, refined
from ngnn.expressivity.grid import Grid
from ngnn.expressivity.three_wl import three_wl
from ngnn.nn.schemes.reign import Term

CHUNK = 2**15
"""About this many copies are refined at a time, which fit in the processor's cache."""


@dataclass(frozen=True)
class Setup:
    """What a model sees of a graph, and how its base GNN works."""

    extraction: Extraction
    reads_edges: bool
    on_pairs: bool
    """The base GNN is 3-WL rather than a round of message passing."""
    rounds: int | None


@dataclass(frozen=True, eq=False)
class Batch:
    setup: Setup
    graphs: Graphs

    @cached_property
    def whole(self) -> Copies:
        return Copies.of(self.graphs)

    @cached_property
    def nodes(self) -> np.ndarray:
        return feature_colours(self.graphs.nodes)

    def grid(self) -> Grid:
        slots = self.setup.extraction.slots(self.whole)
        return Grid(self.whole, self.setup.extraction.extract(self.whole, slots), slots.graph)

    def fill(self, copies: Copies, nodes: np.ndarray) -> np.ndarray:
        """Each copy's colour, from that of its node and its place in its subgraph."""
        colours = nodes[copies.node]
        for name, columns in sorted(copies.labels.items()):
            # Without marks, a scheme knows only the roots of the innermost subgraphs.
            innermost = name == "root" and not self.setup.extraction.policy.marks_root
            absorb(colours, (columns[:, -1:] if innermost else columns).astype(np.int64))
        return colours

    def layer(self, colours: np.ndarray, graphs: Copies) -> np.ndarray:
        """One layer of the base GNN."""
        return (three_wl if self.setup.on_pairs else passed)(colours, graphs, self._edges)

    @cached_property
    def _edges(self) -> np.ndarray:
        edges = self.graphs.edges
        return feature_colours(edges) if self.setup.reads_edges and edges.columns else NO_COLOURS


@dataclass(frozen=True)
class Separate:
    """DS-WL: each subgraph is refined by itself. With one subgraph, that is 1-WL or 3-WL."""

    whole_bags: ClassVar[bool] = False

    centre: bool = False
    outer_layers: int = 0

    def __call__(self, batch: Batch) -> np.ndarray:
        extraction, whole = batch.setup.extraction, batch.whole
        slots = extraction.slots(whole)
        parts = chunks(extraction.sizes(whole, slots), CHUNK)
        colours = np.concatenate(
            [self._outermost(batch, extraction.extract(whole, slots[part])) for part in parts]
        )
        for _ in range(self.outer_layers):
            colours = batch.layer(colours, whole)
        return colours

    def _outermost(self, batch: Batch, copies: Copies) -> np.ndarray:
        colours = self._innermost(batch, copies)
        for ptr in reversed(copies.nesting):
            colours = pooled(colours, ragged.owners(ptr), len(ptr) - 1)
        return colours

    def _innermost(self, batch: Batch, copies: Copies) -> np.ndarray:
        # A second layer of 3-WL would find nothing new.
        rounds = 1 if batch.setup.on_pairs else batch.setup.rounds
        colours = batch.fill(copies, batch.nodes)
        if self.centre and not rounds:
            return _stable_roots(colours, copies, batch.layer)
        colours = refined(colours, lambda old: batch.layer(old, copies), copies.ptr, rounds)
        if self.centre:
            return colours[copies.root]
        return pooled(colours, ragged.owners(copies.ptr), len(copies.sizes))


def _stable_roots(
    colours: np.ndarray, copies: Copies, layer: Callable[[np.ndarray, Copies], np.ndarray]
) -> np.ndarray:
    """In the end a root learns which colours its component has, but not how often each occurs."""
    assert copies.root is not None
    hop = distances(copies.ptr, copies.edge_ptr, copies.neighbour, copies.root, False)[0]
    reached, subgraph = (hop != UNREACHABLE)[:, None], ragged.owners(copies.ptr)
    colours = refined(colours * reached, lambda old: layer(old, copies) * reached, copies.ptr, None)
    _, distinct = number(absorb(colours.copy(), subgraph[:, None]))
    distinct = distinct[reached[distinct, 0]]
    palettes = pooled(colours[distinct], subgraph[distinct], len(copies.sizes))
    return joined(colours[copies.root], palettes)


class Branch(NamedTuple):
    term: Term
    target: str = "all"
    convolves: bool = True
    """Whether a local term is a layer of the base GNN, or only gathers the neighbours."""


@dataclass(frozen=True)
class Coupled:
    """DSS-WL, SUN-WL, SSWL and the like: a copy hashes its colour with some ReIGN(2) terms."""

    whole_bags: ClassVar[bool] = True

    branches: Sequence[Branch]
    centre: bool = False

    def __call__(self, batch: Batch) -> np.ndarray:
        grid = batch.grid()

        def step(colours: np.ndarray) -> np.ndarray:
            return joined(colours, *(_term(b, colours, grid, batch) for b in self.branches))

        bags = grid.copies.ptr[ragged.pointers(np.bincount(grid.graph))]
        colours = refined(batch.fill(grid.copies, batch.nodes), step, bags, batch.setup.rounds)
        return grid.gather("roots" if self.centre else "rows", colours)


def _term(branch: Branch, colours: np.ndarray, grid: Grid, batch: Batch) -> np.ndarray:
    gather, along, give = branch.term
    colours = grid.gather(gather, colours)
    if along and branch.convolves:
        colours = batch.layer(colours, grid.links(along))
    elif along:
        links = grid.links(along)
        colours = pooled(colours[links.neighbour], ragged.owners(links.edge_ptr), len(links))
    colours = grid.give(give, colours)
    if branch.target == "all":
        return colours
    return colours * (grid.is_root == (branch.target == "diagonal"))[:, None]


@dataclass(frozen=True)
class Refilled:
    """Subgraph-1-WL, for GNN-AK: every round fills the subgraphs from the colours of the nodes."""

    whole_bags: ClassVar[bool] = True
    PARTS: ClassVar[dict[str, str]] = {
        "centroid": "roots",
        "subgraph": "rows",
        "context": "columns",
    }

    parts: Sequence[str]
    inner_layers: int
    degrees: bool
    """Nodes start with their degrees in the whole graph."""
    inner_labels: frozenset[str]

    def __call__(self, batch: Batch) -> np.ndarray:
        grid = batch.grid()
        copies = replace(
            grid.copies, labels={name: grid.copies.labels[name] for name in self.inner_labels}
        )

        def step(nodes: np.ndarray) -> np.ndarray:
            colours = batch.fill(copies, nodes)
            for _ in range(self.inner_layers):
                colours = batch.layer(colours, copies)
            return joined(nodes, *(grid.gather(self.PARTS[part], colours) for part in self.parts))

        nodes = absorb(batch.nodes.copy(), batch.graphs.degree[:, None] * self.degrees)
        return refined(nodes, step, batch.graphs.node_ptr, batch.setup.rounds)


Refinement = Separate | Coupled | Refilled
