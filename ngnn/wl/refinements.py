"""Colour refinements whose subgraphs are independent, coupled, or refilled in each round."""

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
"""About this many copies are refined at a time, so that they fit in the processor's cache."""


@dataclass(frozen=True)
class ModelInput:
    """Describes what a model sees of a graph, and how its base GNN works."""

    extraction: Extraction
    reads_edges: bool
    on_pairs: bool
    """True if a layer of the base GNN is 3-WL, and false if it is a round of message passing."""
    rounds: int | None


@dataclass(frozen=True, eq=False)
class GraphChunk:
    """Holds some graphs that are refined together, with their initial colours."""

    model: ModelInput
    graphs: Graphs

    @cached_property
    def whole(self) -> Copies:
        return Copies.of(self.graphs)

    @cached_property
    def nodes(self) -> np.ndarray:
        return feature_colours(self.graphs.nodes)

    def grid(self) -> Grid:
        """Extract the whole bags of the graphs."""
        slots = self.model.extraction.slots(self.whole)
        return Grid(self.whole, self.model.extraction.extract(self.whole, slots), slots.graph)

    def fill(self, copies: Copies, nodes: np.ndarray) -> np.ndarray:
        """Return each copy's initial colour: its node's colour, hashed with its own labels."""
        colours = nodes[copies.node]
        for name, columns in sorted(copies.labels.items()):
            # If the policy marks no roots, the model sees only those of the innermost subgraphs.
            innermost = name == "root" and not self.model.extraction.policy.marks_root
            absorb(colours, (columns[:, -1:] if innermost else columns).astype(np.int64))
        return colours

    def layer(self, colours: np.ndarray, graphs: Copies) -> np.ndarray:
        """Run the refinement that matches one layer of the base GNN."""
        return (three_wl if self.model.on_pairs else passed)(colours, graphs, self.edges)

    @cached_property
    def edges(self) -> np.ndarray:
        edges = self.graphs.edges
        return feature_colours(edges) if self.model.reads_edges and edges.columns else NO_COLOURS


@dataclass(frozen=True)
class Separate:
    """DS-WL, from the `"Equivariant Subgraph Aggregation Networks"
    <https://arxiv.org/abs/2110.02910>`_ paper: each subgraph is refined independently.

    On a bag that holds only the graph itself, this is 1-WL, or 3-WL if the base GNN is PPGN.

    Args:
        name: The refinement's name in reports.
        centre: If true, a subgraph's colour is that of its root, not a hash of all its copies.
        outer_layers: The number of further rounds on the original graph, in which each node starts
            with the colour of its subgraph.
    """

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
        """Return the colours of the top-level subgraphs, pooling over each level of nesting."""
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
    """Return each root's colour after unlimited rounds.

    By then a root has seen which stable colours occur in its component, but not how often.
    """
    assert copies.root is not None
    hop = distances(copies.edge_ptr, copies.neighbour, copies.root)[0]
    reached, subgraph = (hop != UNREACHABLE)[:, None], ragged.owners(copies.ptr)
    colours = refined(colours * reached, lambda old: layer(old, copies) * reached, copies.ptr, None)
    _, distinct = number(absorb(colours.copy(), subgraph[:, None]))
    distinct = distinct[reached[distinct, 0]]
    palettes = pooled(colours[distinct], subgraph[distinct], len(copies.sizes))
    return joined(colours[copies.root], palettes)


class Hashed(NamedTuple):
    """Describes how one term of `Coupled` enters the new colour of a copy.

    Args:
        term: The name of a ReIGN(2) term, such as `"HL"`. docs/models.md lists them.
        target: The copies that receive the term: `"all"`, `"diagonal"` for the roots, or
            `"off_diagonal"` for the others.
        convolves: If true, a local term is a layer of the base GNN. If false, it only hashes the
            multiset of the neighbours' colours.
        along: The edges to pass messages along, in place of the term's own: `"subgraph"`,
            `"graph"`, `"column"`, or `"summed"` for the edges of all subgraphs together.
    """

    term: str
    target: str = "all"
    convolves: bool = True
    along: str | None = None


@dataclass(frozen=True)
class Coupled:
    """A refinement in which each copy hashes its colour with some ReIGN(2) terms in every round.

    The terms are from the `"Understanding and Extending Subgraph GNNs by Rethinking Their
    Symmetries" <https://arxiv.org/abs/2206.11140>`_ paper. Different sets of them give that paper's
    SUN, `DSS-WL <https://arxiv.org/abs/2110.02910>`_ and
    `SSWL <https://arxiv.org/abs/2302.07090>`_.

    Args:
        name: The refinement's name in reports.
        terms: The terms, each as a name such as `"HL"` or as a `Hashed`.
        centre: If true, a subgraph's colour is that of its root, not a hash of all its copies.
    """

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
    """Subgraph-1-WL, the refinement of GNN-AK, from the `"From Stars to Subgraphs"
    <https://arxiv.org/abs/2110.03753>`_ paper.

    Every round copies the nodes' colours into the subgraphs, refines each subgraph, and gathers
    the results into new colours for the nodes.

    Args:
        name: The refinement's name in reports.
        parts: What a node gathers: `"centroid"` is its copy as a root, `"subgraph"` is all copies
            in its subgraph, and `"context"` is its copies in all subgraphs.
        inner_layers: The number of layers that run inside the subgraphs in each round.
        degrees: If true, a node's initial colour includes its degree in the whole graph.
        inner_labels: The names of the copies' labels, such as distances, that those layers see.
    """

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
