"""Scores of pairs that need no training."""

import numpy as np
from numba import njit

from ngnn.data.graphs import Graphs

COMMON_NEIGHBOURS, ADAMIC_ADAR = "Common neighbours", "Adamic-Adar"


def scores(graphs: Graphs, pairs: np.ndarray) -> dict[str, np.ndarray]:
    """The number of common neighbours, and Σ 1 / log degree over them."""
    count, weighted = _common(graphs.edge_ptr, graphs.neighbour, np.asarray(pairs, np.int64))
    # Rounded, so that the order of a sum breaks no tie.
    return {COMMON_NEIGHBOURS: count, ADAMIC_ADAR: weighted.round(10)}


@njit(cache=True, nogil=True)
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
