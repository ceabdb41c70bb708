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

    With `required`, the user says that there are two sides, so any colouring that fits is taken.
    """
    side, components = _colour(graphs.edge_ptr, graphs.neighbour)
    cycles = len(graphs.neighbour) // 2 - len(side) + components
    fits = np.all(side[graphs.neighbour] != side.repeat(graphs.degree))
    if required and not fits:
        raise UserError(
            "The network has a cycle of odd length, so its edges cannot all join two sides. "
            "Leave out dataset.bipartite=true."
        )
    return side if fits and (required or cycles >= FEWEST_CYCLES) else None


@jit
def _colour(ptr: np.ndarray, neighbour: np.ndarray) -> tuple[np.ndarray, int]:
    """Colours the nodes by the parity of a breadth-first search, and counts the components.

    The edges do not say which way round a component lies. Its lowest node goes to the first side,
    and a node without edges follows the one before it, which is right where one side is numbered
    before the other, as PyG's `to_homogeneous` does it.
    """
    side, queue = np.full(len(ptr) - 1, -1, np.int8), np.empty(len(ptr) - 1, np.int64)
    components = 0
    for root in range(len(side)):
        if side[root] >= 0:
            continue
        side[root] = side[root - 1] if root and ptr[root] == ptr[root + 1] else 0
        queue[0], visited, reached = root, 0, 1
        components += 1
        while visited < reached:
            v = queue[visited]
            visited += 1
            for w in neighbour[ptr[v] : ptr[v + 1]]:
                if side[w] < 0:
                    side[w], queue[reached] = 1 - side[v], w
                    reached += 1
    return side, components
