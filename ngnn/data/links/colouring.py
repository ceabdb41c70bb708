"""Detects whether a network is bipartite by two-colouring it, when its source gives no sides."""

import numpy as np

from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.jit import jit

FEWEST_CYCLES = 10
"""A two-colouring counts as evidence only in a network with this many independent cycles.

Every tree is bipartite, but ten cycles are all even by chance only about once in a thousand times.
"""


def find_sides(graphs: Graphs, required: bool = False) -> np.ndarray | None:
    """Return each node's side, 0 or 1, if the edges show that the network is bipartite, else None.

    The evidence is the largest component of each graph, and these must hold most of the edges.
    Small components can each be coloured either way round, so they do not show two common sides.
    With `required`, the user has said that the network is bipartite, so any valid colouring is
    accepted.
    """
    side, root = colour(graphs.edge_ptr, graphs.neighbour)
    fits = np.all(side[graphs.neighbour] != side.repeat(graphs.degree))
    if required and not fits:
        raise UserError(
            "The network has a cycle of odd length, so it is not bipartite. "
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
    """Return the parity of each node's breadth-first depth, and the lowest node of its component.

    The edges do not say which colour of a component is side 0. Its lowest node is put on side 0,
    and an isolated node on the side of the node before it. That is correct when one side is
    numbered before the other, as by PyG's `to_homogeneous`.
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
