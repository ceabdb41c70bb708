"""Joins separate graphs into one collection."""

from collections.abc import Sequence

import numpy as np

from ngnn import ragged
from ngnn.data.edge_lists import EdgeList
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError


def join(
    num_nodes: Sequence[int],
    edge_indices: Sequence[np.ndarray],
    nodes: Features | None = None,
    edges: Features | None = None,
) -> EdgeList:
    """Join graphs that each have a `[2, E]` array of edges, with nodes numbered from 0.

    Self-loops, repeated edges and directions are kept until `EdgeList.graphs` is called.
    """
    sizes = np.array(num_nodes, np.int64)
    num_edges = np.array([edge_index.shape[1] for edge_index in edge_indices], np.int64)
    edge_index = np.hstack([np.zeros((2, 0), np.int64), *edge_indices])
    return EdgeList(
        sizes,
        global_edge_index(sizes, num_edges, edge_index),
        nodes or Features.of(sizes.sum()),
        edges or Features.of(num_edges.sum()),
    )


def global_edge_index(
    num_nodes: np.ndarray, num_edges: np.ndarray, edge_index: np.ndarray
) -> np.ndarray:
    """Check the concatenated edges of several graphs, and number their nodes across all graphs."""
    if not num_nodes.all():
        raise UserError(f"Graph {np.argmin(num_nodes)} has no nodes. Leave it out.")
    graph = np.repeat(np.arange(len(num_nodes), dtype=np.int32), num_edges)
    outside = np.flatnonzero(((edge_index < 0) | (edge_index >= num_nodes[graph])).any(axis=0))
    if len(outside):
        edge = outside[0]
        raise UserError(
            f"Graph {graph[edge]} has the edge {edge_index[:, edge].tolist()}, "
            f"but its nodes are 0 to {num_nodes[graph[edge]] - 1}."
        )
    return edge_index + ragged.pointers(num_nodes)[graph]


def relabelled(graphs: Graphs, random: np.random.RandomState) -> Graphs:
    """Return the same graphs, with the nodes of each in a random order."""
    owner = ragged.owners(graphs.node_ptr)
    order = np.lexsort((random.random_sample(len(owner)), owner))
    edge_index = np.argsort(order)[graphs.edge_index]
    return Graphs.from_edges(graphs.num_nodes, edge_index, graphs.nodes.take(order), graphs.edges)
