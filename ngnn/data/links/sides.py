"""Finds the two sides of a bipartite network whose source does not give them."""

import numpy as np

from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.jit import jit

FEWEST_CYCLES = 10
"""Every tree can be coloured with two colours, and so can every other ring. But ten independent
cycles are all even by chance only about once in a thousand times."""


def find(graphs: Graphs, required: bool = False) -> np.ndarray | None:
    """Returns 0 or 1 for each node if the edges show that the network has two sides, else None.

    The evidence is the largest component of each graph, which must hold most of the edges: small
    separate pieces can be coloured either way round, and so show no sides that they share. With
    `required`, the user says that there are two sides, so any colouring that fits is taken.
    """
    side, root = colour(graphs.edge_ptr, graphs.neighbour)
    fits = np.all(side[graphs.neighbour] != side.repeat(graphs.degree))
    if required and not fits:
        raise UserError(
            "The network has a cycle of odd length, so its edges cannot all join two sides. "
            "Leave out dataset.bipartite=true."
        )
    if required or not fits:
        return side if fits else None
    edges, nodes = np.bincount(root, graphs.degree) // 2, np.bincount(root)
    roots = np.flatnonzero(edges)
    roots = roots[np.argsort(-edges[roots], kind="stable")]
    largest = roots[np.unique(graphs.node_ptr.searchsorted(roots, "right"), return_index=True)[1]]
    cycles = np.sum(edges[largest] - nodes[largest] + 1)
    return side if cycles >= FEWEST_CYCLES and 2 * edges[largest].sum() > edges.sum() else None


@jit
def colour(ptr: np.ndarray, neighbour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each node's parity in a breadth-first search, and the lowest node of its component.

    The edges do not say which way round a component lies. Its lowest node goes to the first side,
    and a node without edges follows the one before it, which is right where one side is numbered
    before the other, as PyG's `to_homogeneous` does it.
    """
    side, queue = np.full(len(ptr) - 1, -1, np.int8), np.empty(len(ptr) - 1, np.int64)
    lowest = np.empty_like(queue)
    for root in range(len(side)):
        if side[root] >= 0:
            continue
        side[root] = side[root - 1] if root and ptr[root] == ptr[root + 1] else 0
        queue[0], visited, reached = root, 0, 1
        while visited < reached:
            v = queue[visited]
            lowest[v] = root
            visited += 1
            for w in neighbour[ptr[v] : ptr[v + 1]]:
                if side[w] < 0:
                    side[w], queue[reached] = 1 - side[v], w
                    reached += 1
    return side, lowest
