"""SEAL's subgraphs as they are usually made: PyG's `k_hop_subgraph` and SciPy's shortest paths."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from torch import Tensor
from torch_geometric.utils import k_hop_subgraph


def enclosing_subgraph(
    edge_index: Tensor, num_nodes: int, pair: list[int], hops: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the node labels and the edges of a pair's enclosing subgraph."""
    nodes, edges, ends, _ = k_hop_subgraph(pair, hops, edge_index, True, num_nodes)
    edges = edges[:, ~torch.isin(edges, ends).all(dim=0)].numpy()
    x, y = ends.tolist()

    def distances(origin: int, deleted: int) -> np.ndarray:
        kept = edges[:, (edges != deleted).all(axis=0)].astype(np.int32)
        adjacency = csr_array((np.ones(kept.shape[1]), tuple(kept)), (len(nodes), len(nodes)))
        return np.nan_to_num(shortest_path(adjacency, unweighted=True, indices=origin), posinf=-1)

    a, b = distances(x, y), distances(y, x)
    half, odd = np.divmod(a + b, 2)
    labels = np.where(np.minimum(a, b) < 0, 0, 1 + np.minimum(a, b) + half * (half + odd - 1))
    labels[[x, y]] = 1
    return labels.astype(np.int64), edges
