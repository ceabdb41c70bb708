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
"""This many messages take as much memory as one copy does in the other refinements."""


@dataclass(frozen=True)
class Neighbourhood:
    """N²-FWL, from the `"Extending the Design Space of Graph Neural Networks by Rethinking
    Folklore Weisfeiler-Lehman" <https://arxiv.org/abs/2306.03266>`_ paper.

    Each pair of nearby nodes hashes its colour with the multiset of its messages. A message is a
    tuple of the colours of five pairs and two edges. Distant pairs are left out, because their
    colours follow from those of the pairs `(v, v)`, and their number from the nearby pairs.

    Args:
        hops: The largest distance between the two nodes of a pair.
        root_term: If true, a pair also reads the colour of its node's own pair `(v, v)`.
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
        """Return the memory that each graph needs, as an equivalent number of copies."""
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
    """Hash the multiset of each pair's messages into one colour."""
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
