"""How far each copy is from its root, measured inside its subgraph."""

import numpy as np
from numba import njit

UNREACHABLE = -1
RESISTANCE_GRID = 2**20
"""Resistances are multiples of 1 / this. Rounding to decimals would flip with the node order."""


@njit(cache=True, nogil=True)
def distances(
    ptr: np.ndarray,
    edge_ptr: np.ndarray,
    neighbour: np.ndarray,
    root: np.ndarray,
    with_resistance: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per copy: hops, whether two neighbours are a hop closer, and resistance in grid units."""
    hop = np.full(ptr[-1], UNREACHABLE, np.int32)
    forked = np.zeros(ptr[-1], np.int32)
    resistance = np.zeros(ptr[-1] if with_resistance else 0, np.int64)
    rank = np.empty(ptr[-1], np.int32)
    order = np.empty(ptr[-1], np.int32)
    for s in range(len(root)):
        order[0], hop[root[s]], rank[root[s]] = root[s], 0, 0
        visited, reached = 0, 1
        while visited < reached:
            v = order[visited]
            visited += 1
            for e in range(edge_ptr[v], edge_ptr[v + 1]):
                w = neighbour[e]
                if hop[w] == UNREACHABLE:
                    hop[w], rank[w], order[reached] = hop[v] + 1, reached, w
                    reached += 1
                elif hop[w] == hop[v] + 1:
                    forked[w] = 1
        if with_resistance:
            conductance = np.zeros((reached, reached))
            for i in range(reached):
                for e in range(edge_ptr[order[i]], edge_ptr[order[i] + 1]):
                    conductance[i, rank[neighbour[e]]] = 1.0
            inverse = _grounded_inverse(conductance)
            for i in range(reached):
                resistance[order[i]] = np.rint(inverse[i, i] * RESISTANCE_GRID)
    return hop, forked, resistance


@njit(cache=True, nogil=True)
def _grounded_inverse(conductance: np.ndarray) -> np.ndarray:
    """Invert the Laplacian with node 0 grounded, as far as its diagonal needs.

    Nodes are eliminated from the last to the first by the star-mesh transform, which costs little
    on the tree-like rim of a ball. Takahashi's recurrence then visits only the links so made.
    """
    size = len(conductance)
    inverse = np.zeros((size, size))
    total = np.zeros(size)
    links = np.empty(size, np.int64)
    for k in range(size - 1, 0, -1):
        count = _links(conductance, k, links)
        for i in range(count):
            total[k] += conductance[k, links[i]]
        for i in range(count):
            share = conductance[k, links[i]] / total[k]
            for j in range(i):
                conductance[links[i], links[j]] += share * conductance[k, links[j]]
    for k in range(1, size):
        count = _links(conductance, k, links)
        inverse[k, k] = 1 / total[k]
        for j in range(count):
            potential = 0.0
            for i in range(count):
                potential += conductance[k, links[i]] * inverse[links[j], links[i]]
            inverse[k, links[j]] = inverse[links[j], k] = potential / total[k]
            inverse[k, k] += conductance[k, links[j]] * potential / total[k] ** 2
    return inverse


@njit(cache=True, nogil=True)
def _links(conductance: np.ndarray, node: int, links: np.ndarray) -> int:
    """List the earlier nodes that are linked to `node`, and count them."""
    count = 0
    for other in range(node):
        links[count] = other
        count += conductance[node, other] != 0
    return count
