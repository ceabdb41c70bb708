"""N²-FWL, the refinement of N²-GNN."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies
from ngnn.bags.hashing import absorb, mix
from ngnn.bags.near_pairs import count_near_pairs, near_pairs
from ngnn.jit import jit
from ngnn.wl.colours import joined, pooled, refined
from ngnn.wl.refinements import GraphChunk

MESSAGES_PER_COPY = 8
"""This many take the memory of a copy in the other refinements."""


@dataclass(frozen=True)
class Neighbourhood:
    """A near pair hashes its colour with its messages, each a tuple of five pairs and two edges.

    Far pairs add nothing: their colours follow from the diagonal's, and their number from the rest.
    """

    whole_bags: ClassVar[bool] = True
    name: ClassVar[str] = "N²-FWL"

    hops: int
    root_term: bool

    def __call__(self, chunk: GraphChunk) -> np.ndarray:
        graphs = chunk.grid().copies
        near = near_pairs(graphs, self.hops)

        def step(colours: np.ndarray) -> np.ndarray:
            parts = [
                colours,
                _received(colours, near.target, near.sources, near.edges, chunk.edges),
            ]
            return joined(*parts, *[colours[near.diagonal[near.node]]] * self.root_term)

        graph = ragged.owners(graphs.ptr)
        colours = absorb(chunk.fill(graphs, chunk.nodes)[near.node], near.hop[:, None])
        ptr = ragged.pointers(np.bincount(graph[near.node]))
        colours = refined(colours, step, ptr, chunk.model.rounds)
        return pooled(pooled(colours, near.node, len(graphs)), graph, len(graphs.sizes))

    def sizes(self, graphs: Copies) -> np.ndarray:
        """The work on each graph, counted as copies."""
        pairs, messages = count_near_pairs(graphs, self.hops)
        return pairs + messages / MESSAGES_PER_COPY


@jit
def _received(
    colours: np.ndarray,
    target: np.ndarray,
    sources: np.ndarray,
    edges: np.ndarray,
    edge_colours: np.ndarray,
) -> np.ndarray:
    """For each pair, one colour for the multiset of its messages."""
    sums = np.zeros_like(colours)
    for message, pair in enumerate(target):
        for half in range(2):
            colour = np.uint64(half)
            for place in range(len(sources)):
                colour = mix(colour ^ colours[sources[place, message], half])
            for place in range(len(edges) if len(edge_colours) else 0):
                colour = mix(colour ^ edge_colours[edges[place, message], half])
            sums[pair, half] += colour
    return sums
