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
from ngnn.wl.colours import joined, passed, pooled, refined
from ngnn.wl.grid import Grid
from ngnn.wl.terms import TERMS
from ngnn.wl.three_wl import three_wl

CHUNK = 2**15
"""About this many copies are refined at a time, which fit in the processor's cache."""


@dataclass(frozen=True)
class ModelInput:
    """What a model sees of a graph, and how its base GNN works."""

    extraction: Extraction
    reads_edges: bool
    on_pairs: bool
    """The base GNN is 3-WL rather than a round of message passing."""
    rounds: int | None


@dataclass(frozen=True, eq=False)
class GraphChunk:
    model: ModelInput
    graphs: Graphs

    @cached_property
    def whole(self) -> Copies:
        return Copies.of(self.graphs)

    @cached_property
    def nodes(self) -> np.ndarray:
        return feature_colours(self.graphs.nodes)

    def grid(self) -> Grid:
        slots = self.model.extraction.slots(self.whole)
        return Grid(self.whole, self.model.extraction.extract(self.whole, slots), slots.graph)

    def fill(self, copies: Copies, nodes: np.ndarray) -> np.ndarray:
        """Each copy's colour, from that of its node and its place in its subgraph."""
        colours = nodes[copies.node]
        for name, columns in sorted(copies.labels.items()):
            # Without marks, a scheme knows only the roots of the innermost subgraphs.
            innermost = name == "root" and not self.model.extraction.policy.marks_root
            absorb(colours, (columns[:, -1:] if innermost else columns).astype(np.int64))
        return colours

    def layer(self, colours: np.ndarray, graphs: Copies) -> np.ndarray:
        """One layer of the base GNN."""
        return (three_wl if self.model.on_pairs else passed)(colours, graphs, self.edges)

    @cached_property
    def edges(self) -> np.ndarray:
        edges = self.graphs.edges
        return feature_colours(edges) if self.model.reads_edges and edges.columns else NO_COLOURS


@dataclass(frozen=True)
class Separate:
    """DS-WL: each subgraph is refined by itself. With one subgraph, that is 1-WL or 3-WL."""

    whole_bags: ClassVar[bool] = False

    name: str
    centre: bool = False
    outer_layers: int = 0

    def __call__(self, chunk: GraphChunk) -> np.ndarray:
        extraction, whole = chunk.model.extraction, chunk.whole
        slots = extraction.slots(whole)
        parts = chunks(extraction.sizes(whole, slots), CHUNK)
        colours = np.concatenate(
            [self._outermost(chunk, extraction.extract(whole, slots[part])) for part in parts]
        )
        for _ in range(self.outer_layers):
            colours = chunk.layer(colours, whole)
        return colours

    def _outermost(self, chunk: GraphChunk, copies: Copies) -> np.ndarray:
        colours = self._innermost(chunk, copies)
        for ptr in reversed(copies.nesting):
            colours = pooled(colours, ragged.owners(ptr), len(ptr) - 1)
        return colours

    def _innermost(self, chunk: GraphChunk, copies: Copies) -> np.ndarray:
        # A second layer of 3-WL would find nothing new.
        rounds = 1 if chunk.model.on_pairs else chunk.model.rounds
        colours = chunk.fill(copies, chunk.nodes)
        if self.centre and not rounds:
            return _stable_roots(colours, copies, chunk.layer)
        colours = refined(colours, lambda old: chunk.layer(old, copies), copies.ptr, rounds)
        if self.centre:
            return colours[copies.root]
        return pooled(colours, ragged.owners(copies.ptr), len(copies.sizes))


def _stable_roots(
    colours: np.ndarray, copies: Copies, layer: Callable[[np.ndarray, Copies], np.ndarray]
) -> np.ndarray:
    """In the end a root learns which colours its component has, but not how often each occurs."""
    assert copies.root is not None
    hop = distances(copies.edge_ptr, copies.neighbour, copies.root)[0]
    reached, subgraph = (hop != UNREACHABLE)[:, None], ragged.owners(copies.ptr)
    colours = refined(colours * reached, lambda old: layer(old, copies) * reached, copies.ptr, None)
    _, distinct = number(absorb(colours.copy(), subgraph[:, None]))
    distinct = distinct[reached[distinct, 0]]
    palettes = pooled(colours[distinct], subgraph[distinct], len(copies.sizes))
    return joined(colours[copies.root], palettes)


class Hashed(NamedTuple):
    """A ReIGN(2) term, by its name, as a part of each new colour."""

    term: str
    target: str = "all"
    convolves: bool = True
    """Whether a local term is a layer of the base GNN, or only gathers the neighbours."""
    along: str | None = None
    """Other edges than the term's own."""


@dataclass(frozen=True)
class Coupled:
    """DSS-WL, SUN-WL, SSWL and the like: a copy hashes its colour with some ReIGN(2) terms."""

    whole_bags: ClassVar[bool] = True

    name: str
    terms: Sequence[str | Hashed]
    centre: bool = False

    def __call__(self, chunk: GraphChunk) -> np.ndarray:
        grid = chunk.grid()
        terms = [Hashed(term) if isinstance(term, str) else term for term in self.terms]

        def step(colours: np.ndarray) -> np.ndarray:
            return joined(colours, *(_term(term, colours, grid, chunk) for term in terms))

        bags = grid.copies.ptr[ragged.pointers(np.bincount(grid.graph))]
        colours = refined(chunk.fill(grid.copies, chunk.nodes), step, bags, chunk.model.rounds)
        return grid.gather("roots" if self.centre else "rows", colours)


def _term(hashed: Hashed, colours: np.ndarray, grid: Grid, chunk: GraphChunk) -> np.ndarray:
    gather, along, give = TERMS[hashed.term]
    along = hashed.along or along
    colours = grid.gather(gather, colours)
    if along and hashed.convolves:
        colours = chunk.layer(colours, grid.links(along))
    elif along:
        links = grid.links(along)
        colours = pooled(colours[links.neighbour], ragged.owners(links.edge_ptr), len(links))
    colours = grid.give(give, colours)
    if hashed.target == "all":
        return colours
    return colours * (grid.is_root == (hashed.target == "diagonal"))[:, None]


@dataclass(frozen=True)
class Refilled:
    """Subgraph-1-WL, for GNN-AK: every round fills the subgraphs from the colours of the nodes."""

    whole_bags: ClassVar[bool] = True
    PARTS: ClassVar[dict[str, str]] = {
        "centroid": "roots",
        "subgraph": "rows",
        "context": "columns",
    }

    name: str
    parts: Sequence[str]
    inner_layers: int
    degrees: bool
    """Nodes start with their degrees in the whole graph."""
    inner_labels: frozenset[str]

    def __call__(self, chunk: GraphChunk) -> np.ndarray:
        grid = chunk.grid()
        copies = replace(
            grid.copies, labels={name: grid.copies.labels[name] for name in self.inner_labels}
        )

        def step(nodes: np.ndarray) -> np.ndarray:
            colours = chunk.fill(copies, nodes)
            for _ in range(self.inner_layers):
                colours = chunk.layer(colours, copies)
            return joined(nodes, *(grid.gather(self.PARTS[part], colours) for part in self.parts))

        nodes = absorb(chunk.nodes.copy(), chunk.graphs.degree[:, None] * self.degrees)
        return refined(nodes, step, chunk.graphs.node_ptr, chunk.model.rounds)
