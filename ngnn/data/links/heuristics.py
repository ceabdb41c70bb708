"""Classical link prediction heuristics, which score pairs without training."""

import numpy as np

from ngnn.data.graphs import Graphs
from ngnn.jit import jit

COMMON_NEIGHBOURS, ADAMIC_ADAR = "Common neighbours", "Adamic-Adar"
PATHS_OF_THREE, L3 = "Paths of three", "L3"


def scores(graphs: Graphs, pairs: np.ndarray, two_sided: bool = False) -> dict[str, np.ndarray]:
    """Return two scores for each pair, by name: a count of short paths, and a weighted count.

    These are the number of common neighbours and Adamic-Adar, Σ 1 / log degree over the common
    neighbours. In a bipartite (`two_sided`) network a pair has no common neighbours, so they are
    the number of paths x-u-v-y and L3, Σ 1 / √(degree of u × degree of v) over those paths. A
    pair's own edge is never part of a path.
    """
    structure, pairs = (graphs.edge_ptr, graphs.neighbour), np.asarray(pairs, np.int64)
    if two_sided:
        names, order = (PATHS_OF_THREE, L3), np.argsort(pairs[:, 0], kind="stable")
        count, weighted = _paths_of_three(*structure, pairs, order)
    else:
        names = COMMON_NEIGHBOURS, ADAMIC_ADAR
        count, weighted = _common_neighbours(*structure, pairs)
    # Round, so that floating-point error in the sums does not break ties.
    return dict(zip(names, (count, weighted.round(10)), strict=True))


@jit
def _common_neighbours(ptr: np.ndarray, neighbour: np.ndarray, pairs: np.ndarray) -> np.ndarray:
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
    """Return the count of paths x-u-v-y and L3, as `[2, pairs]`.

    `order` sorts the pairs by x, so that the paths x-u-v are found once for each x.
    """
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
        around_y, linked = neighbour[ptr[y] : ptr[y + 1]], 0
        for v in around_y:
            linked += v == x  # then one of the paths to each v is x-y-v
        for v in around_y:
            if v != x and reached_from[v] == x and count[v] > linked:
                through_others = weight[v] - linked / np.sqrt(len(around_y))
                found[0, i] += count[v] - linked
                found[1, i] += through_others / np.sqrt(ptr[v + 1] - ptr[v])
    return found
