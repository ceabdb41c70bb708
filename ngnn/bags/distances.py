"""How far each copy is from its root, measured inside its subgraph."""

import numpy as np

from ngnn.jit import jit

UNREACHABLE = -1
RESISTANCE_GRID = 2**20
"""Resistances are stored as multiples of 1 / RESISTANCE_GRID. With decimal rounding, the result
could depend on the order of the nodes."""


@jit
def distances(
    edge_ptr: np.ndarray, neighbour: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each copy's hops from its root, and whether two of its neighbours are a hop closer."""
    count = len(edge_ptr) - 1
    hop, forked = np.full(count, UNREACHABLE, np.int32), np.zeros(count, np.int32)
    order = np.empty(count, np.int32)
    for root in roots:
        order[0], hop[root] = root, 0
        visited, reached = 0, 1
        while visited < reached:
            v = order[visited]
            visited += 1
            for e in range(edge_ptr[v], edge_ptr[v + 1]):
                w = neighbour[e]
                if hop[w] == UNREACHABLE:
                    hop[w], order[reached] = hop[v] + 1, w
                    reached += 1
                elif hop[w] == hop[v] + 1:
                    forked[w] = 1
    return hop, forked
