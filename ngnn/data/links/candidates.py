"""The pairs without an edge that are worth a model's time."""

from typing import Any

import numpy as np

from ngnn.data.graphs import Graphs
from ngnn.data.links.network import non_edges, num_non_edges

WALKS_AT_A_TIME = 2**22


def candidates(graphs: Graphs, count: int) -> np.ndarray:
    """All of them, if there are at most `count`. Otherwise, up to as many that walks join best.

    Half go by walks of two edges and half by three, since in a bipartite network only odd walks
    end where a link can. A walk counts less for each hub on its way.
    """
    if (total := num_non_edges(graphs)) <= count:
        return non_edges(graphs, total, np.random.RandomState(0))
    ranked = [_best_joined(graphs, length, count) for length in (2, 3)]
    in_turn = np.concatenate([np.arange(len(pairs)) for pairs in ranked]).argsort(kind="stable")
    pairs = np.concatenate(ranked)[in_turn]
    return pairs[np.sort(np.unique(pairs, axis=0, return_index=True)[1])[:count]]


def _best_joined(graphs: Graphs, length: int, count: int) -> np.ndarray:
    from scipy import sparse

    size = len(graphs.degree)
    structure = np.ones(len(graphs.neighbour)), graphs.neighbour, graphs.edge_ptr
    adjacency: Any = sparse.csr_array(structure, (size, size))
    onward = sparse.diags_array(graphs.degree.clip(min=1) ** -0.5) @ adjacency
    walks = np.ones(size)
    for _ in range(length):
        walks = np.minimum(adjacency @ walks, size)
    block = np.cumsum(walks) // WALKS_AT_A_TIME
    best, weights = np.empty((0, 2), np.int64), np.empty(0)
    for rows in np.split(np.arange(size), np.flatnonzero(np.diff(block)) + 1):
        joined = own = adjacency[rows]
        for _ in range(length - 1):
            joined = joined @ onward
        found = (joined - joined * own).tocoo()
        kept = (rows[found.row] < found.col) & (found.data > 0)
        best = np.concatenate([best, np.column_stack([rows[found.row], found.col])[kept]])
        weights = np.concatenate([weights, found.data[kept]])
        order = np.argsort(-weights, kind="stable")[:count]
        best, weights = best[order], weights[order]
    return best
