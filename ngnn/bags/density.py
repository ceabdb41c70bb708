"""Estimating how dense a graph's subgraphs can be, without extracting them."""

import numpy as np

from ngnn.data.graphs import Graphs
from ngnn.jit import jit

SPARSE_DEGREE = 8
"""If no node has a higher degree than this, the graph's mean degree serves as the estimate."""


def densest_degrees(graphs: Graphs) -> np.ndarray:
    """Return, for each graph, the mean degree of the densest subgraph that peeling finds.

    Each round removes the nodes of at most 1.25 times the mean degree, which is at least a fifth of
    them.
    """
    densest = np.diff(graphs.edge_ptr[graphs.node_ptr]) / graphs.num_nodes
    has_hub = np.maximum.reduceat(graphs.degree, graphs.node_ptr[:-1]) > SPARSE_DEGREE
    if has_hub.any():
        degree = graphs.degree.astype(np.int32)
        _peel(densest, has_hub, degree, graphs.node_ptr, graphs.edge_ptr, graphs.neighbour)
    return densest


@jit
def _peel(
    densest: np.ndarray,
    chosen: np.ndarray,
    degree: np.ndarray,
    node_ptr: np.ndarray,
    edge_ptr: np.ndarray,
    neighbour: np.ndarray,
) -> None:
    """Update `densest` in place for the chosen graphs. This overwrites `degree`."""
    for graph in range(len(densest)):
        first, last = node_ptr[graph], node_ptr[graph + 1]
        while chosen[graph]:
            entries = nodes = 0
            for v in range(first, last):
                entries, nodes = entries + degree[v], nodes + (degree[v] > 0)
            if not nodes:
                break
            mean = entries / nodes
            densest[graph] = max(densest[graph], mean)
            for v in range(first, last):
                if degree[v] <= 1.25 * mean:
                    degree[v] = 0
            for v in range(first, last):
                if degree[v]:  # one more than its degree, so that it still counts as present
                    degree[v] = 1
                    for entry in range(edge_ptr[v], edge_ptr[v + 1]):
                        degree[v] += degree[neighbour[entry]] > 0
            for v in range(first, last):
                degree[v] -= degree[v] > 0
