"""Scores of pairs that need no training."""

import numpy as np

from ngnn.data.graphs import Graphs
from ngnn.jit import jit

COMMON_NEIGHBOURS, ADAMIC_ADAR = "Common neighbours", "Adamic-Adar"
PATHS_OF_THREE, L3 = "Paths of three", "L3"


def scores(graphs: Graphs, pairs: np.ndarray, two_sided: bool = False) -> dict[str, np.ndarray]:
    """Counts the short paths between the ends of each pair, first plainly and then with weights.

    These are the number of common neighbours, and Σ 1 / log degree over them. Nodes on different
    sides have no common neighbour, so with `two_sided` they are the number of paths x-u-v-y, and
    Σ 1 / √(degree of u × degree of v) over them. A pair's own edge is never part of a path.
    """
    structure, pairs = (graphs.edge_ptr, graphs.neighbour), np.asarray(pairs, np.int64)
    if two_sided:
        names, order = (PATHS_OF_THREE, L3), np.argsort(pairs[:, 0], kind="stable")
        count, weighted = _paths_of_three(*structure, pairs, order)
    else:
        names, (count, weighted) = (COMMON_NEIGHBOURS, ADAMIC_ADAR), _common(*structure, pairs)
    # Rounded, so that the order of a sum breaks no tie.
    return dict(zip(names, (count, weighted.round(10)), strict=True))


@jit
def _common(ptr: np.ndarray, neighbour: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    found = np.zeros((2, len(pairs)))
    for i, (x, y) in enumerate(pairs):
        few, many = neighbour[ptr[x] : ptr[x + 1]], neighbour[ptr[y] : ptr[y + 1]]
        if len(few) > len(many):
            few, many = many, few
        for v in few:
            place = np.searchsorted(many, v)
            if place < len(many) and many[place] == v:
                found[0, i] += 1
                found[1, i] += 1 / np.log(ptr[v + 1] - ptr[v])
    return found


@jit
def _paths_of_three(
    ptr: np.ndarray, neighbour: np.ndarray, pairs: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """`order` brings the pairs of each first end x together, so its paths x-u-v are found once."""
    found, size = np.zeros((2, len(pairs))), len(ptr) - 1
    count, weight, reached_from = np.zeros(size), np.zeros(size), np.full(size, -1)
    x = -1
    for i in order:
        if pairs[i, 0] != x:
            x = pairs[i, 0]
            for u in neighbour[ptr[x] : ptr[x + 1]]:
                through_u = 1 / np.sqrt(ptr[u + 1] - ptr[u])
                for v in neighbour[ptr[u] : ptr[u + 1]]:
                    if reached_from[v] != x:
                        reached_from[v], count[v], weight[v] = x, 0, 0
                    count[v] += 1
                    weight[v] += through_u
        y = pairs[i, 1]
        around_y, own = neighbour[ptr[y] : ptr[y + 1]], 0
        for v in around_y:
            own += v == x  # then one of the paths to each v is x-y-v
        for v in around_y:
            if v != x and reached_from[v] == x and count[v] > own:
                through_others = weight[v] - own / np.sqrt(len(around_y))
                found[0, i] += count[v] - own
                found[1, i] += through_others / np.sqrt(ptr[v + 1] - ptr[v])
    return found
