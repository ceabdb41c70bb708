"""How many edges the subgraphs of a graph can be expected to have, without extracting them."""

import numpy as np

from ngnn import ragged
from ngnn.data.graphs import Graphs

SPARSE_DEGREE = 8
"""Where no node has more neighbours, the graph's mean degree is near enough."""


def densest_degrees(graphs: Graphs) -> np.ndarray:
    """For each graph, the mean degree of the densest part that peeling it finds.

    Each round drops the nodes that are not well above the mean, so at least a fifth of them.
    """
    densest = np.diff(graphs.edge_ptr[graphs.node_ptr]) / graphs.num_nodes
    has_hub = np.maximum.reduceat(graphs.degree, graphs.node_ptr[:-1]) > SPARSE_DEGREE
    peeled = graphs.take(np.flatnonzero(has_hub))
    graph, (source, target) = ragged.owners(peeled.node_ptr), peeled.edge_index
    while len(target):
        degree = np.bincount(target, minlength=len(graph))
        mean = np.bincount(graph, degree) / np.maximum(np.bincount(graph, degree > 0), 1)
        densest[has_hub] = np.maximum(densest[has_hub], mean)
        stays = degree > 1.25 * mean[graph]
        kept = stays[source] & stays[target]
        source, target = source[kept], target[kept]
    return densest
