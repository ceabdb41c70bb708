"""The smallest eigenvalues of each graph's Laplacian, and their eigenvectors."""

from itertools import pairwise
from typing import Any

import numpy as np

from ngnn.data.graphs import Graphs

MOST_DENSE_NODES = 600


def laplacian_spectra(graphs: Graphs, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenvalues `[graphs, count]` and unit eigenvectors `[nodes, count]` of D - A.

    They start at the second smallest eigenvalue, and are padded with zeros for a small graph. Each
    vector's sign makes the sum of its cubes positive. If that sum is 0, or an eigenvalue repeats,
    the vectors depend on how the nodes are numbered.
    """
    from scipy import sparse

    total = len(graphs.degree)
    links = np.ones(len(graphs.neighbour)), graphs.neighbour, graphs.edge_ptr
    laplacian = sparse.diags_array(1.0 * graphs.degree) - sparse.csr_array(links, (total, total))
    values, vectors = np.zeros((len(graphs), count)), np.zeros((total, count))
    for graph, (first, last) in enumerate(pairwise(graphs.node_ptr.tolist())):
        found = min(count, last - first - 1)
        if found > 0:
            low, basis = _lowest(laplacian[first:last, first:last], found + 1)
            signs = np.where((basis**3).sum(axis=0) < 0, -1, 1)
            values[graph, :found], vectors[first:last, :found] = low[1:], (basis * signs)[:, 1:]
    return values, vectors


def _lowest(laplacian: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg import eigh
    from scipy.sparse.linalg import eigsh

    nodes = laplacian.shape[0]
    if nodes <= max(MOST_DENSE_NODES, 4 * count):
        return eigh(laplacian.toarray(), subset_by_index=(0, count - 1))
    start = np.random.default_rng(0).random(nodes)
    values, vectors = eigsh(laplacian.tocsc(), count, sigma=-1 / nodes**1.5, v0=start)
    order = np.argsort(values)
    return values[order], vectors[:, order]
