"""Ranking the nodes of each graph by walk-based centrality."""

import numpy as np

from ngnn.bags.extraction import chunks, in_parallel
from ngnn.bags.hashing import absorb, feature_colours, mix, number, refine
from ngnn.bags.walks import NODES_PER_CHUNK, closed_walks
from ngnn.data.graphs import Graphs
from ngnn.jit import jit

SIGNIFICANT_BITS = 40
MOST_ROUNDS = 64
"""The most rounds of refinement spent on one tie. A path of n nodes would need n / 2."""


def most_central(graphs: Graphs, count: int, steps: int, threads: int = 1) -> np.ndarray:
    """Return each graph's `count` most central nodes, by falling Σ (Aᵏ)_vv / k!.

    The result is `[graphs, count]`, numbered within each graph and padded with -1. Ties are broken
    by colour refinement, in which the nodes already chosen are marked, and then by node number.
    """

    def rank(part: slice) -> np.ndarray:
        some = graphs.take(np.arange(part.start, part.stop))
        mantissa, exponent = np.frexp(closed_walks(some, steps).sum(axis=1))
        score = np.ldexp(np.rint(mantissa * 2**SIGNIFICANT_BITS), exponent - SIGNIFICANT_BITS)
        colours = absorb(feature_colours(some.nodes), score.view(np.int64)[:, None])
        structure = some.node_ptr, some.edge_ptr, some.neighbour
        return _rank(*structure, score, colours, feature_colours(some.edges), count)

    return np.concatenate(in_parallel(rank, chunks(graphs.num_nodes, NODES_PER_CHUNK), threads))


@jit
def _rank(
    node_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    neighbour: np.ndarray,
    scores: np.ndarray,
    colours: np.ndarray,
    edge_colours: np.ndarray,
    count: int,
) -> np.ndarray:
    ranked = np.full((len(node_ptr) - 1, count), -1, np.int32)
    for graph in range(len(ranked)):
        first, last = node_ptr[graph], node_ptr[graph + 1]
        ptr = edge_ptr[first : last + 1] - edge_ptr[first]
        edge = np.arange(edge_ptr[first], edge_ptr[last]).astype(np.int32)
        source = (neighbour[edge_ptr[first] : edge_ptr[last]] - first).astype(np.int32)
        score, own = scores[first:last], colours[first:last]
        for place in range(min(count, last - first)):
            tied, classes = np.flatnonzero(score == score.max()), 0
            for _ in range(MOST_ROUNDS if len(tied) > 1 else 0):
                own = refine(own, own, ptr, source, edge, edge_colours)
                before, classes = classes, len(number(own)[1])
                if classes == before:
                    break
            best = tied[own[tied, 0].argmin()]
            ranked[graph, place], score[best] = best, -1
            own[best, 0], own[best, 1] = mix(own[best, 0]), mix(own[best, 1])
    return ranked
