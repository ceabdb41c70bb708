"""Ego networks extracted in advance with PyG's own tools, one `Data` per graph."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph

from ngnn.data.graphs import Graphs


class EgoBag(Data):
    """The copies of one graph as a disjoint union, with `node` and `ego` for each."""

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key in ("node", "ego", "graph_edge_index"):
            return self.num_roots
        return self.num_nodes if key == "root" else super().__inc__(key, value, *args, **kwargs)


def ego_bags(
    graphs: Graphs, hops: int, aligned: bool = False, distances: bool = False
) -> list[EgoBag]:
    return [
        _ego_bag(graphs.take(np.array([i])), hops, aligned, distances) for i in range(len(graphs))
    ]


def _ego_bag(graph: Graphs, hops: int, aligned: bool, distances: bool) -> EgoBag:
    size, edge_index = int(graph.num_nodes[0]), torch.from_numpy(graph.edge_index)
    nodes, edges, edge_ids, roots, labels = [], [], [], [], []
    offset = 0
    for root in range(size):
        members, ego_edges, (local_root,), kept = k_hop_subgraph(
            root, hops, edge_index, relabel_nodes=not aligned, num_nodes=size
        )
        if aligned:
            members, local_root = torch.arange(size), torch.tensor(root)
        if distances:
            labels.append(distances_from(ego_edges.numpy(), len(members), int(local_root)))
        nodes.append(members)
        edges.append(ego_edges + offset)
        edge_ids.append(kept.nonzero()[:, 0])
        roots.append(local_root + offset)
        offset += len(members)
    node, edge = torch.cat(nodes), torch.cat(edge_ids)
    edge_codes = torch.from_numpy(graph.edges.codes).long()
    bag = EgoBag(
        num_nodes=offset,
        num_roots=size,
        codes=torch.from_numpy(graph.nodes.codes).long()[node],
        reals=torch.from_numpy(graph.nodes.values)[node],
        edge_index=torch.cat(edges, dim=1),
        edge_codes=edge_codes[edge],
        edge_reals=torch.from_numpy(graph.edges.values)[edge],
        node=node,
        ego=torch.arange(size).repeat_interleave(torch.tensor([len(each) for each in nodes])),
        root=torch.stack(roots),
        graph_edge_index=edge_index,
        graph_edge_codes=edge_codes,
    )
    if distances:
        bag.spd, bag.resistance = (
            torch.from_numpy(np.concatenate(x)) for x in zip(*labels, strict=True)
        )
    return bag


def distances_from(edges: np.ndarray, size: int, root: int) -> tuple[np.ndarray, np.ndarray]:
    adjacency = np.zeros((size, size))
    adjacency[edges[0], edges[1]] = 1
    spd = np.zeros((size, 2), np.int64)
    shell, label = np.arange(size) == root, 1
    while shell.any():
        spd[shell, 0] = label
        predecessors = (adjacency @ shell) * (spd[:, 0] == 0)
        shell, label = predecessors > 0, label + 1
        spd[predecessors > 1, 1] = label
    inverse = np.linalg.inv(np.diag(adjacency.sum(1)) - adjacency + 1 / size)
    resistance = inverse[root, root] + inverse.diagonal() - 2 * inverse[root]
    return spd, np.rint(resistance * 2**20)[:, None] / 2**20
