"""3-WL, run as the equivalent folklore 2-WL on the pairs of nodes of each graph."""

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies
from ngnn.bags.hashing import blank, mix, number
from ngnn.jit import jit
from ngnn.wl.colours import joined


def three_wl(colours: np.ndarray, graphs: Copies, edge_colours: np.ndarray) -> np.ndarray:
    """Return the stable colour of the pair `(v, v)` for each node `v`.

    Any one of these colours determines the multiset of all pairs' colours in its graph.
    """
    edges = edge_colours[graphs.edge] if len(edge_colours) else blank(len(graphs.edge))
    target = ragged.owners(graphs.edge_ptr)
    # Tuples of different lengths keep the colours of nodes, edges and other pairs apart.
    nodes, edges = joined(colours), joined(edges, edges)
    return _diagonals(nodes, edges, graphs.ptr, graphs.edge_ptr, graphs.neighbour, target)


@jit
def _diagonals(
    nodes: np.ndarray,
    edges: np.ndarray,
    ptr: np.ndarray,
    edge_ptr: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    diagonals = np.empty_like(nodes)
    for graph in range(len(ptr) - 1):
        first, last = ptr[graph], ptr[graph + 1]
        size = last - first
        pairs = np.zeros((size * size, 2), np.uint64)
        pairs[:: size + 1] = nodes[first:last]
        for e in range(edge_ptr[first], edge_ptr[last]):
            pairs[(target[e] - first) * size + source[e] - first] = edges[e]
        before, classes = 0, len(number(pairs)[1])
        while classes > before:
            pairs = _round(pairs, size)
            before, classes = classes, len(number(pairs)[1])
        # A pair (v, v) has seen only row v and column v, so mix in a hash of all pairs.
        total = mix(pairs).sum(axis=0)
        diagonals[first:last] = mix(pairs[:: size + 1] ^ total)
    return diagonals


@jit
def _round(pairs: np.ndarray, size: int) -> np.ndarray:
    """Run one round: c(u, v) ← hash(c(u, v), {{(c(u, w), c(w, v)) for all w}})."""
    result = np.empty_like(pairs)
    for half in range(2):
        own = pairs[:, half].copy().reshape(size, size)
        left, right = mix(own), own.T.copy()
        for u in range(size):
            for v in range(size):
                total = left[u, v]
                for w in range(size):
                    total += mix(left[u, w] ^ right[v, w])
                result[u * size + v, half] = mix(~total)
    return result
